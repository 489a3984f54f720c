idaten_add_layer(json
  SOURCES json_file.cpp ordered_json.cpp
  USES idaten_base nlohmann_json::nlohmann_json)
