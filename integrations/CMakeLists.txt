# The plug-ins for other frameworks. Each is off by default, and is a Python package of its own.

# Built only for a plug-in or a test that links it.
idaten_add_layer(integrations
  SOURCES common/claims.cpp common/compiled_partition.cpp common/options.cpp common/partitioner.cpp
          common/report.cpp
  USES idaten_frontends idaten_runtime)
target_include_directories(idaten_integrations PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
set_target_properties(idaten_integrations PROPERTIES EXCLUDE_FROM_ALL ON)

# idaten_add_plugin(NAME PACKAGE name SOURCES file... [USES target...]) makes libidaten_NAME.so.
# With the Python files of the folder PACKAGE it is importable from the build folder's python/, and
# is what a wheel holds. It exports what the folder's exports.map lists.
function(idaten_add_plugin name)
  cmake_parse_arguments(plugin "" "PACKAGE" "SOURCES;USES" ${ARGN})
  set(target idaten_${name})
  set(package ${PROJECT_BINARY_DIR}/python/${plugin_PACKAGE})
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  add_library(${target} MODULE ${plugin_SOURCES})
  target_link_libraries(${target} PRIVATE idaten_integrations ${plugin_USES})
  target_compile_definitions(${target} PRIVATE IDATEN_VERSION="${PROJECT_VERSION}")
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}
                                             LINK_DEPENDS ${exports})

  file(MAKE_DIRECTORY ${package})
  file(GLOB files ${plugin_PACKAGE}/*.py ${plugin_PACKAGE}/*.pyi ${plugin_PACKAGE}/py.typed)
  foreach(file ${files})
    cmake_path(GET file FILENAME link)
    file(CREATE_LINK ${file} ${package}/${link} SYMBOLIC)
  endforeach()
  if(SKBUILD)
    install(TARGETS ${target} LIBRARY DESTINATION ${plugin_PACKAGE})
    install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
  endif()
endfunction()

option(IDATEN_BUILD_ONNXRUNTIME "Build the execution provider for ONNX Runtime" OFF)
if(IDATEN_BUILD_ONNXRUNTIME)
  add_subdirectory(onnxruntime)
endif()

option(IDATEN_BUILD_LITERT "Build the delegate for LiteRT" OFF)
if(IDATEN_BUILD_LITERT)
  add_subdirectory(litert)
endif()

option(IDATEN_BUILD_EXECUTORCH "Build the partitioner and the backend for ExecuTorch" OFF)
if(IDATEN_BUILD_EXECUTORCH)
  add_subdirectory(executorch)
endif()
