idaten_add_layer(containers
  SOURCES checks.cpp gguf_reader.cpp gguf_shards.cpp metadata.cpp mxfp4_pairs.cpp safetensors.cpp
  USES idaten_json idaten_quant)

if(NOT IDATEN_CORE_ONLY)
  # The core's tests only read.
  target_sources(idaten_containers PRIVATE gguf_writer.cpp)
  # A library of its own, so that only programs that download depend on libcurl and OpenSSL.
  idaten_add_layer(hub
    SOURCES hub.cpp hub/cache.cpp hub/environment.cpp hub/names.cpp hub/resolver.cpp
    USES idaten_containers)
  if(IDATEN_DOWNLOADS)
    target_sources(idaten_hub PRIVATE hub/download.cpp hub/http.cpp)
    target_link_libraries(idaten_hub PUBLIC PkgConfig::curl PkgConfig::crypto)
  else()
    target_compile_definitions(idaten_hub PRIVATE IDATEN_NO_DOWNLOADS)
  endif()
endif()
