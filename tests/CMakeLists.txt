include(GoogleTest)

foreach(layer base platform quant kernels ir reference passes runtime graphs convolution
              elementwise)
  add_subdirectory(${layer})
endforeach()

if(IDATEN_BUILD_PROGRAM)
  foreach(layer containers text/tokenizer text/chat llm)
    add_subdirectory(${layer})
  endforeach()
endif()
