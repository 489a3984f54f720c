include(GoogleTest)

foreach(layer base platform quant kernels ir passes runtime containers text/tokenizer text/chat
              llm)
  add_subdirectory(${layer})
endforeach()
