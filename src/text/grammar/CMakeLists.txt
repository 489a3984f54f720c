idaten_add_layer(grammar
  SOURCES automaton.cpp compiler.cpp formats.cpp json_rule.cpp json_strings.cpp matcher.cpp
          network.cpp numbers.cpp pattern.cpp pattern_parser.cpp rule.cpp schema_document.cpp
          schema_reader.cpp schema_structures.cpp spelling.cpp text_set.cpp token_index.cpp
  USES idaten_tokenizer)
