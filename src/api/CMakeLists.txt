# What the C interface and the Python package share.
idaten_add_layer(api
  SOURCES attributes.cpp coded_weights.cpp graph_builder.cpp operator_table.cpp pools.cpp
  USES idaten_frontends idaten_runtime)
idaten_add_layer(c_api
  SOURCES c/boundary.cpp c/executions.cpp c/graphs.cpp c/resources.cpp
  USES idaten_api)
target_include_directories(idaten_c_api PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(idaten_c_api PRIVATE IDATEN_VERSION="${PROJECT_VERSION}")
# As in the front ends, this code runs once for each node.
target_compile_options(idaten_api PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>)

if(IDATEN_CORE_ONLY)
  target_compile_definitions(idaten_c_api PRIVATE IDATEN_CORE_ONLY)
else()
  target_sources(idaten_api PRIVATE language_model.cpp)
  target_sources(idaten_c_api PRIVATE c/models.cpp)
  target_link_libraries(idaten_api PUBLIC idaten_hub idaten_llm)
endif()
