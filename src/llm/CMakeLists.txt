idaten_add_layer(llm
  SOURCES generation.cpp gguf_vocabulary.cpp kv_pool.cpp model.cpp perplexity.cpp prompter.cpp
          quantize.cpp sampler.cpp session.cpp sharding.cpp
  USES idaten_chat idaten_models idaten_runtime idaten_tokenizer)
