include(GoogleTest)

foreach(layer base platform quant kernels ir reference passes runtime graphs convolution elementwise containers
              text/tokenizer text/chat llm)
  add_subdirectory(${layer})
endforeach()
