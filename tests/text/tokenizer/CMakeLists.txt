idaten_add_test(tokenizer
  SOURCES text_stream_test.cpp tokenizer_json_test.cpp tokenizer_test.cpp
  USES idaten_tokenizer)
