idaten_add_layer(tokenizer
  SOURCES added_tokens.cpp alphabet.cpp byte_pair_encoder.cpp json_components.cpp marked_text.cpp
          markup.cpp merges.cpp normalizer.cpp split_pattern.cpp text_stream.cpp tokenizer.cpp
          tokenizer_json.cpp vocabulary.cpp word_piece.cpp
  USES idaten_json idaten_unicode PkgConfig::pcre2)
