idaten_add_layer(containers
  SOURCES checks.cpp gguf_reader.cpp metadata.cpp safetensors.cpp
  USES idaten_json idaten_quant)

if(IDATEN_BUILD_PROGRAM)
  # Writing needs POSIX, and the core's tests only read.
  target_sources(idaten_containers PRIVATE gguf_writer.cpp partial_file.cpp)
  # A library of its own, so that only programs that download depend on libcurl and OpenSSL.
  idaten_add_layer(hub
    SOURCES hub.cpp hub/cache.cpp hub/download.cpp hub/environment.cpp hub/http.cpp
    USES idaten_containers PkgConfig::curl PkgConfig::crypto)
endif()
