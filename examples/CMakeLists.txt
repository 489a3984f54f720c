# A project of its own, which finds an installed Idaten:
#   cmake -S examples -B build/examples && cmake --build build/examples
cmake_minimum_required(VERSION 3.22)
project(idaten_examples LANGUAGES C CXX)

if(NOT TARGET idaten::idaten)
  find_package(idaten 0.1 REQUIRED)
endif()

foreach(source cnn.c classify.cpp chat.c)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_compile_features(${name} PRIVATE c_std_99 cxx_std_17)
  target_link_libraries(${name} PRIVATE idaten::idaten)
endforeach()
