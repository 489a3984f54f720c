idaten_add_layer(containers
  SOURCES checks.cpp gguf_reader.cpp gguf_writer.cpp metadata.cpp partial_file.cpp safetensors.cpp
  USES idaten_json idaten_quant)

# A library of its own, so that only programs that download depend on libcurl and OpenSSL.
if(IDATEN_BUILD_PROGRAM)
  idaten_add_layer(hub
    SOURCES hub.cpp hub/cache.cpp hub/download.cpp hub/environment.cpp hub/http.cpp
    USES idaten_containers PkgConfig::curl PkgConfig::crypto)
endif()
