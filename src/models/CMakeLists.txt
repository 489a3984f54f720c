idaten_add_layer(models
  SOURCES checkpoint.cpp config.cpp decoder.cpp family.cpp folder_config.cpp folder_import.cpp
          gpt2.cpp llama.cpp rope.cpp
  USES idaten_containers idaten_ir)
