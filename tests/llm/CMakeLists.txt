idaten_add_test(llm
  SOURCES draft_test.cpp generation_test.cpp gguf_vocabulary_test.cpp kv_pool_test.cpp
          sampler_test.cpp scheduler_test.cpp session_test.cpp
  USES idaten_llm)
target_compile_definitions(llm_test PRIVATE IDATEN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
