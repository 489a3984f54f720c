idaten_add_layer(tokenizer
  SOURCES added_tokens.cpp alphabet.cpp byte_pair_encoder.cpp json_components.cpp json_file.cpp
          marked_text.cpp merges.cpp normalizer.cpp split_pattern.cpp text_stream.cpp tokenizer.cpp
          tokenizer_json.cpp unicode.cpp vocabulary.cpp
  USES idaten_base nlohmann_json::nlohmann_json PkgConfig::pcre2 PkgConfig::utf8proc)
