idaten_add_layer(llm
  SOURCES answer.cpp batch_runner.cpp chat_preparer.cpp checkpoint_cache.cpp draft.cpp
          draft_choice.cpp evaluator.cpp followers.cpp generation.cpp gguf_vocabulary_keys.cpp
          gguf_vocabulary_reader.cpp gguf_vocabulary_writer.cpp
          gguf_word_piece.cpp kv_pool.cpp kv_pools.cpp model.cpp model_drafter.cpp ngram_drafter.cpp
          page_budget.cpp page_run.cpp pass.cpp perplexity.cpp prefix_cache.cpp prompter.cpp
          quantize.cpp sampler.cpp scheduler.cpp sequence.cpp service.cpp session.cpp sharding.cpp
          snapshot.cpp speculator.cpp structured.cpp team.cpp type_mix.cpp
  USES idaten_chat idaten_grammar idaten_models idaten_prompt idaten_runtime idaten_tokenizer)
add_subdirectory(embedding)
