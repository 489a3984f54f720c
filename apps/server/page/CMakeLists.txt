set(type.css text/css)
set(type.html text/html)
set(type.js text/javascript)
set(type.svg image/svg+xml)

# Each file becomes a raw string. This runs with the configuration, so that linting needs no build.
set(rows "")
foreach(file index.html api.js chat.js dom.js icon.svg markdown.js style.css)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} bytes)
  get_filename_component(extension ${file} EXT)
  string(REPLACE index.html "" path /${file})
  string(APPEND rows
    "PageFile{\"${path}\", \"${type${extension}}; charset=utf-8\", R\"page(${bytes})page\"},\n")
endforeach()
file(CONFIGURE OUTPUT page_files.inc CONTENT "@rows@" @ONLY)

idaten_add_layer(server_page SOURCES page.cpp USES idaten_server_settings)
target_include_directories(idaten_server_page PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
