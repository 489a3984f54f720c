# libidaten, shared and static, and the files through which CMake and pkg-config find it.

# Gathers the objects of a layer and of those under it, and the flags that link what they need.
function(idaten_gather layer)
  list(APPEND layers ${layer})
  get_target_property(uses ${layer} LINK_LIBRARIES)
  foreach(use ${uses})
    if(use MATCHES "^PkgConfig::(.+)")
      list(APPEND system_libraries ${${CMAKE_MATCH_1}_LDFLAGS})
    elseif(use STREQUAL Threads::Threads)
      list(APPEND system_libraries -pthread)
    elseif(NOT TARGET ${use})
      list(APPEND system_libraries -l${use})
    elseif(use MATCHES ^idaten_ AND NOT use STREQUAL idaten_settings AND NOT use IN_LIST layers)
      idaten_gather(${use})
    endif()
  endforeach()
  set(layers ${layers} PARENT_SCOPE)
  set(system_libraries ${system_libraries} PARENT_SCOPE)
endfunction()

set(layers "")
set(system_libraries "")
idaten_gather(idaten_c_api)
list(REMOVE_DUPLICATES system_libraries)
list(TRANSFORM layers REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
get_target_property(kernel_objects idaten_kernels SOURCES)
list(FILTER kernel_objects INCLUDE REGEX TARGET_OBJECTS)
# A C compiler does not link the C++ library by itself.
set(runtime_libraries ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER runtime_libraries INCLUDE REGEX "c\\+\\+|^m$")
list(TRANSFORM runtime_libraries PREPEND -l)

add_library(idaten_shared SHARED ${objects} ${kernel_objects})
add_library(idaten_static STATIC ${objects} ${kernel_objects})
add_library(idaten::idaten ALIAS idaten_shared)
add_library(idaten::static ALIAS idaten_static)
foreach(library idaten_shared idaten_static)
  add_dependencies(${library} ${layers})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME idaten LINKER_LANGUAGE CXX)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
set_target_properties(idaten_static PROPERTIES EXPORT_NAME static)
target_link_libraries(idaten_static INTERFACE ${system_libraries} ${runtime_libraries})
# Before 1.0, a minor version may change the interface.
set_target_properties(idaten_shared PROPERTIES EXPORT_NAME idaten VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_libraries(idaten_shared PRIVATE $<BUILD_INTERFACE:idaten_settings> ${system_libraries})
# Hidden visibility does not hide what is instantiated from the standard library's templates.
set(exports ${PROJECT_SOURCE_DIR}/src/api/exports.map)
target_link_options(idaten_shared PRIVATE LINKER:--version-script=${exports})
set_property(TARGET idaten_shared PROPERTY LINK_DEPENDS ${exports})

if(NOT IDATEN_INSTALL)
  return()
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/idaten)
install(TARGETS idaten_shared idaten_static EXPORT idaten)
install(DIRECTORY include/idaten TYPE INCLUDE FILES_MATCHING PATTERN idaten.h*)
install(EXPORT idaten NAMESPACE idaten:: FILE idaten-config.cmake DESTINATION ${package_folder})
include(CMakePackageConfigHelpers)
write_basic_package_version_file(idaten-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/idaten-config-version.cmake DESTINATION ${package_folder})

# Paths start from the file itself, so that an installation can be moved.
file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
string(JOIN " " private_libraries ${system_libraries} ${runtime_libraries})
configure_file(cmake/idaten.pc.in idaten.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/idaten.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
