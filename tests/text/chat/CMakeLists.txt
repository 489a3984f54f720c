idaten_add_test(chat SOURCES chat_template_test.cpp USES idaten_chat Threads::Threads)

# The program through which tests/python/test_chat_template.py compares with jinja2.
add_executable(render_template render_template.cpp)
target_compile_options(render_template PRIVATE -O0)
target_link_libraries(render_template PRIVATE idaten_chat)
set_target_properties(render_template PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
