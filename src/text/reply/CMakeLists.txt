idaten_add_layer(reply
  SOURCES call_syntax.cpp reply_parser.cpp tool_set.cpp
  USES idaten_json)
