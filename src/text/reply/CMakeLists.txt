idaten_add_layer(reply
  SOURCES argument_reader.cpp call_syntax.cpp harmony_machine.cpp markup_rules.cpp
          reply_format.cpp reply_grammar.cpp reply_machine.cpp reply_parser.cpp tag_machine.cpp
          tagged_arguments.cpp tool_set.cpp
  USES idaten_grammar idaten_json)
