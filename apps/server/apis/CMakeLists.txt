idaten_add_layer(server_apis
  SOURCES chat_completions.cpp choice_builder.cpp completions.cpp conversation.cpp embeddings.cpp
          errors.cpp field.cpp json_text.cpp messages.cpp models.cpp openai.cpp reply.cpp
          request.cpp responses.cpp run.cpp tasks.cpp
  USES idaten_server_settings idaten_llm nlohmann_json::nlohmann_json)
