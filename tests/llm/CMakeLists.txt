idaten_add_test(llm
  SOURCES draft_test.cpp generation_test.cpp gguf_vocabulary_test.cpp kv_pool_test.cpp
          sampler_test.cpp scheduler_test.cpp session_test.cpp state_test.cpp turn_markers_test.cpp
  USES idaten_llm)
target_compile_definitions(llm_test PRIVATE IDATEN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# The program through which tests/python/test_tool_*.py check prompts, grammars and parsing.
add_executable(prepare_chat prepare_chat.cpp)
target_compile_options(prepare_chat PRIVATE -O0)
target_include_directories(prepare_chat PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(prepare_chat PRIVATE idaten_llm)
set_target_properties(prepare_chat PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
