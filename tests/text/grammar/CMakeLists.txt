idaten_add_test(grammar SOURCES grammar_test.cpp USES idaten_grammar)

# The program through which tests/python/test_json_schema.py compares with jsonschema.
add_executable(follow_schema follow_schema.cpp)
target_compile_options(follow_schema PRIVATE -O0)
target_link_libraries(follow_schema PRIVATE idaten_grammar)
target_include_directories(follow_schema PRIVATE ${PROJECT_SOURCE_DIR}/tests)
set_target_properties(follow_schema PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
