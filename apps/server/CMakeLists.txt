# What the folders here share: each includes the others' headers as "http/exchange.h".
add_library(idaten_server_settings INTERFACE)
target_include_directories(idaten_server_settings INTERFACE .)
target_link_libraries(idaten_server_settings INTERFACE idaten_settings)
# This code runs once for each request or event, and compiles much faster so.
target_compile_options(idaten_server_settings INTERFACE $<$<NOT:$<CONFIG:Debug>>:-Os>)
add_subdirectory(page)
