include(GoogleTest)

foreach(layer base platform quant kernels ir reference passes runtime graphs convolution
              elementwise integer_layers api integrations targets)
  add_subdirectory(${layer})
endforeach()

if(NOT IDATEN_CORE_ONLY)
  foreach(layer containers text/tokenizer text/grammar text/chat text/reply llm)
    add_subdirectory(${layer})
  endforeach()
endif()
