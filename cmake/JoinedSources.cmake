# Compiles each folder of a target as one unit. Most of a small file's time goes on the headers and
# templates that it shares with its neighbours, so this takes a third as long.

# The kernels stay apart: each has flags and a time of its own, and shares little.
function(idaten_join_sources folder)
  get_property(targets DIRECTORY ${folder} PROPERTY BUILDSYSTEM_TARGETS)
  list(FILTER targets INCLUDE REGEX "^idaten|_test$")
  foreach(target ${targets})
    get_property(sources TARGET ${target} PROPERTY SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cpp$")
    get_property(is_kernels TARGET ${target} PROPERTY IDATEN_KERNELS)
    if(is_kernels OR NOT sources)
      continue()
    endif()
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    # The units name their files by whole paths, which __FILE__ would carry into the objects.
    target_compile_options(${target} PRIVATE -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
    # GCC takes every included file for a header, whose classes cannot have private types.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
    foreach(source ${sources})
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder} NORMALIZE)
      cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE group)
      cmake_path(GET group PARENT_PATH group)
      string(MAKE_C_IDENTIFIER ${group} group)
      set_property(SOURCE ${source} DIRECTORY ${folder} PROPERTY UNITY_GROUP ${group})
    endforeach()
  endforeach()
  get_property(children DIRECTORY ${folder} PROPERTY SUBDIRECTORIES)
  foreach(child ${children})
    idaten_join_sources(${child})
  endforeach()
endfunction()

idaten_join_sources(${PROJECT_SOURCE_DIR})
