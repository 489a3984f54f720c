# What the folders here share: each includes the others' headers as "http/exchange.h".
add_library(idaten_server_settings INTERFACE)
target_include_directories(idaten_server_settings INTERFACE .)
target_link_libraries(idaten_server_settings INTERFACE idaten_settings)
# This code runs once for each request or event, and compiles much faster so.
target_compile_options(idaten_server_settings INTERFACE $<$<NOT:$<CONFIG:Debug>>:-Os>)
add_subdirectory(apis)
add_subdirectory(page)

idaten_add_layer(server
  SOURCES metrics.cpp routes.cpp server.cpp
          http/access.cpp http/connection.cpp http/http_server.cpp http/request_parser.cpp
          http/socket.cpp
  USES idaten_llm)
target_include_directories(idaten_server PUBLIC .)
target_link_libraries(idaten_server PRIVATE idaten_server_settings idaten_server_apis
                                            idaten_server_page Boost::beast)
