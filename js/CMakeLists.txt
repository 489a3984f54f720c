# The JavaScript package, in js/idaten of the build folder. It has a module for each kind of model
# and each tier, with threads and without, since an engine refuses one that asks for too much.

set(package ${CMAKE_CURRENT_BINARY_DIR}/idaten)
file(GLOB scripts CONFIGURE_DEPENDS package/*)
foreach(script ${scripts} ${PROJECT_SOURCE_DIR}/LICENSE)
  cmake_path(GET script FILENAME name)
  configure_file(${script} ${package}/${name} @ONLY)
endforeach()

add_custom_target(idaten_js ALL)
get_property(tiers GLOBAL PROPERTY idaten_compiled_isas)
foreach(tier ${tiers})
  add_library(idaten_only_${tier} STATIC)
  target_link_libraries(idaten_only_${tier} PRIVATE idaten_settings)
  idaten_link_isas(idaten_only_${tier} compiled_isas ${tier})
endforeach()

foreach(kind graphs language_models)
  add_library(idaten_js_${kind} OBJECT native/${kind}.cpp)
  target_include_directories(idaten_js_${kind} PRIVATE .)
  target_link_libraries(idaten_js_${kind} PUBLIC idaten_c_api)
  foreach(tier ${tiers})
    foreach(module ${kind}-${tier} ${kind}-${tier}-threads)
      add_executable(${module} EXCLUDE_FROM_ALL)
      add_dependencies(idaten_js ${module})
      set_target_properties(${module} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${package}/wasm)
      target_link_libraries(${module} PRIVATE idaten_js_${kind} idaten_only_${tier}
                            embind nodefs.js workerfs.js)
      # The objects are optimised already. Binaryen would take a minute a module to gain little.
      target_link_options(${module} PRIVATE -O1 --no-entry -sEXPORT_ES6 -sDYNAMIC_EXECUTION=0
                          -sENVIRONMENT=worker,node -sEXPORTED_RUNTIME_METHODS=FS)
      if(module MATCHES threads$)
        target_link_options(${module} PRIVATE -pthread -sPTHREAD_POOL_SIZE=Module.helpers)
      endif()
    endforeach()
  endforeach()
endforeach()
