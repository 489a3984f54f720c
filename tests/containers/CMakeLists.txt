# Downloads are tested in tests/python/test_hub.py, against a mock hub.
idaten_add_test(containers
  SOURCES gguf_test.cpp metadata_test.cpp model_name_test.cpp safetensors_test.cpp
  USES idaten_containers idaten_hub)
