# Only the headers are needed: the host hands over its functions when it loads the library.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h HINTS ENV ONNXRUNTIME_ROOT
          PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session onnxruntime
                        onnxruntime/core/session)
if(NOT ONNXRUNTIME_INCLUDE_DIR)
  message(FATAL_ERROR "Missing dependency: set ONNXRUNTIME_ROOT to a release of ONNX Runtime 1.24 "
                      "or newer, or to an environment with conda-forge's onnxruntime-cpp")
endif()

idaten_add_plugin(onnxruntime PACKAGE onnxruntime_ep_idaten
  SOURCES factory.cpp host_graph.cpp host_threads.cpp provider.cpp)
target_include_directories(idaten_onnxruntime SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
