target_sources(idaten_llm PRIVATE embedder.cpp embedding_model.cpp embedding_queue.cpp
                                  text_preparer.cpp token_states.cpp)
