idaten_add_layer(prompt
  SOURCES conversation.cpp template_traits.cpp tool_text.cpp turn_markers.cpp
  USES idaten_chat idaten_reply)
