idaten_add_layer(prompt
  SOURCES conversation.cpp template_traits.cpp
  USES idaten_chat idaten_reply)
