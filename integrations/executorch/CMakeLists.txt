# ExecuTorch's interface is C++, so the backend is built against the wheel that it will run under.
set(IDATEN_EXECUTORCH_DIR "$ENV{IDATEN_EXECUTORCH_DIR}" CACHE PATH
    "The folder of the Python package executorch")
set(host ${IDATEN_EXECUTORCH_DIR})
if(NOT host)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "from importlib.metadata import *; print(distribution('executorch').locate_file(''))"
    OUTPUT_VARIABLE packages OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(host ${packages}/executorch)
endif()
if(NOT EXISTS ${host}/lib/libexecutorch.so)
  message(FATAL_ERROR "ExecuTorch's libraries were not found: install the package executorch 1.6, "
                      "or set IDATEN_EXECUTORCH_DIR to its folder")
endif()

idaten_find_package(ZLIB zlib1g-dev)
if(NOT TARGET nlohmann_json::nlohmann_json)
  idaten_find_headers(nlohmann_json::nlohmann_json nlohmann/json.hpp nlohmann-json3-dev)
endif()
add_subdirectory(${PROJECT_SOURCE_DIR}/src/frontends/aten aten)

idaten_add_plugin(executorch PACKAGE executorch_idaten
  SOURCES backend.cpp blob.cpp planner.cpp
  USES idaten_aten nlohmann_json::nlohmann_json ZLIB::ZLIB ${host}/lib/libexecutorch.so
       ${host}/lib/libexecutorch_threadpool.so)
# The wheel's own CMake package needs CMake 3.28. These are the settings that it publishes.
target_include_directories(idaten_executorch SYSTEM PRIVATE
  ${host}/include ${host}/include/executorch/runtime/core/portable_type/c10)
target_compile_definitions(idaten_executorch PRIVATE
  C10_USING_CUSTOM_GENERATED_MACROS ET_EVENT_TRACER_ENABLED ET_USE_THREADPOOL)
target_compile_options(idaten_executorch PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>)
set_target_properties(idaten_executorch PROPERTIES INSTALL_RPATH "$ORIGIN/../executorch/lib")

# Python compares this with the installed version before it loads the library.
file(STRINGS ${host}/version.py host_version REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[0-9]+" host_version "${host_version}")
set(stamp ${PROJECT_BINARY_DIR}/python/executorch_idaten/host_version.txt)
file(WRITE ${stamp} ${host_version})
if(SKBUILD)
  install(FILES ${stamp} DESTINATION executorch_idaten)
endif()
