idaten_add_layer(reply
  SOURCES call_syntax.cpp markup_rules.cpp reply_grammar.cpp reply_parser.cpp tagged_arguments.cpp
          tool_set.cpp
  USES idaten_grammar idaten_json)
