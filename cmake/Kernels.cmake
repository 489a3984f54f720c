# The functions behind the kernel list in src/kernels/CMakeLists.txt.

# idaten_add_family(NAME TYPE TABLE source...) declares the member NAME of KernelSet, for which the
# sources define `constinit const TYPE TABLE`. Families come in the order of those members.
function(idaten_add_family name type table)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  set_property(GLOBAL APPEND PROPERTY idaten_families ${name})
  set_property(GLOBAL PROPERTY idaten_${name}_type ${type})
  set_property(GLOBAL PROPERTY idaten_${name}_table ${table})
  set_property(GLOBAL PROPERTY idaten_${name}_sources ${ARGN})
endfunction()

# idaten_add_isa(NAME [option...]) compiles a tier into the objects idaten_kernels_ID, where ID is
# NAME as an identifier. Its header is simd/ID.h and its namespace idaten::kernels::ID.
#   BASE isa            an earlier tier, whose flags and features this one adds to
#   FLAGS flag...       for the compiler
#   FEATURES name...    what the CPU must have, as platform::cpu_features spells it
#   FAMILIES family...  the only ones to compile; the others are the base's objects
#   SOURCES file...     compiled in place of those families' own sources
#   IN_ORDER flag...    also compiles this tier's matmul families for in-order cores, with these
#                       flags and IDATEN_IN_ORDER, as the tier NAME_in_order, which is in no list
#   TEST_ONLY           listed by test_isas(), and not linked into the program
function(idaten_add_isa name)
  cmake_parse_arguments(isa "TEST_ONLY;VARIANT" "BASE" "FLAGS;FEATURES;FAMILIES;SOURCES;IN_ORDER"
                        ${ARGN})
  string(MAKE_C_IDENTIFIER ${name} id)
  set(target idaten_kernels_${id})
  get_property(families GLOBAL PROPERTY idaten_families)
  set(unknown ${isa_UNPARSED_ARGUMENTS} ${isa_FAMILIES})
  list(REMOVE_ITEM unknown ${families})
  if(unknown OR (isa_FAMILIES AND NOT isa_BASE))
    message(FATAL_ERROR "ISA ${name}: FAMILIES needs a BASE, and takes only ${families}")
  endif()

  add_library(${target} OBJECT ${isa_SOURCES})
  if(isa_BASE)
    string(MAKE_C_IDENTIFIER idaten_kernels_${isa_BASE} base)
    foreach(inherited FLAGS FEATURES)
      get_property(values TARGET ${base} PROPERTY IDATEN_${inherited})
      list(PREPEND isa_${inherited} ${values})
    endforeach()
  endif()
  foreach(family ${families})
    if(isa_FAMILIES AND NOT family IN_LIST isa_FAMILIES)
      get_property(origin TARGET ${base} PROPERTY IDATEN_ORIGIN_${family})
      if(isa_VARIANT AND family MATCHES _matmul$)
        string(APPEND origin _in_order)
      endif()
    else()
      set(origin ${name})
      list(APPEND own_families ${family})
      if(NOT isa_SOURCES)
        get_property(sources GLOBAL PROPERTY idaten_${family}_sources)
        target_sources(${target} PRIVATE ${sources})
      endif()
    endif()
    set_property(TARGET ${target} PROPERTY IDATEN_ORIGIN_${family} ${origin})
  endforeach()

  set(header ${id})
  if(isa_VARIANT)
    set(header ${isa_BASE})
    target_compile_definitions(${target} PRIVATE IDATEN_IN_ORDER)
  endif()
  target_link_libraries(${target} PRIVATE idaten_settings)
  target_compile_definitions(${target} PRIVATE IDATEN_ISA=${id}
                             IDATEN_ISA_HEADER="kernels/simd/${header}.h")
  # Kernels are optimised in every build type and kept out of LTO, which could move their
  # instructions into common code.
  set(level -O3)
  if(IDATEN_SANITIZE)
    # Inlined into unrolled tiles, the checks take minutes a file to compile.
    set(level -O1 $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
  endif()
  # Emscripten refuses that flag beside the one for its exceptions.
  target_compile_options(${target} PRIVATE ${level} $<$<NOT:$<BOOL:${EMSCRIPTEN}>>:-fno-exceptions>
                         ${isa_FLAGS})
  set_target_properties(${target} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF IDATEN_KERNELS ON
                        IDATEN_FLAGS "${isa_FLAGS}" IDATEN_FEATURES "${isa_FEATURES}")
  if(isa_TEST_ONLY)
    set_property(TARGET ${target} PROPERTY EXCLUDE_FROM_ALL ON)
    set_property(GLOBAL APPEND PROPERTY idaten_test_isas ${name})
  elseif(NOT isa_VARIANT)
    set_property(GLOBAL APPEND PROPERTY idaten_compiled_isas ${name})
  endif()

  if(isa_IN_ORDER)
    list(FILTER own_families INCLUDE REGEX _matmul$)
    idaten_add_isa(${name}_in_order VARIANT BASE ${name} FAMILIES ${own_families}
                   SOURCES ${isa_SOURCES} FLAGS ${isa_IN_ORDER})
  endif()
endfunction()

# Gives a library the objects of the tiers of one list, compiled_isas or test_isas, and the C++
# function of that name. Further arguments are the only tiers to take.
function(idaten_link_isas library list)
  get_property(names GLOBAL PROPERTY idaten_${list})
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${list}.cpp)
  if(ARGN)
    set(names ${ARGN})
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${library}.cpp)
  endif()
  get_property(families GLOBAL PROPERTY idaten_families)
  list(LENGTH names count)
  set(variants ${names})
  list(TRANSFORM variants APPEND _in_order)
  foreach(name ${variants} ${names})
    string(MAKE_C_IDENTIFIER ${name} id)
    if(NOT TARGET idaten_kernels_${id})
      continue()
    endif()
    target_sources(${library} PRIVATE $<TARGET_OBJECTS:idaten_kernels_${id}>)
    set(tables "")
    set(origins "")
    foreach(family ${families})
      get_property(type GLOBAL PROPERTY idaten_${family}_type)
      get_property(table GLOBAL PROPERTY idaten_${family}_table)
      get_property(origin TARGET idaten_kernels_${id} PROPERTY IDATEN_ORIGIN_${family})
      string(MAKE_C_IDENTIFIER ${origin} space)
      string(APPEND declarations "namespace ${space} { extern const ${type} ${table}; }\n")
      string(APPEND tables ".${family} = &${space}::${table}, ")
      string(APPEND origins "{\"${family}\", \"${origin}\"}, ")
    endforeach()
    get_property(features TARGET idaten_kernels_${id} PROPERTY IDATEN_FEATURES)
    list(LENGTH features feature_count)
    list(TRANSFORM features REPLACE ".+" "\"\\0\"")
    list(JOIN features ", " features)
    set(variant nullptr)
    if(TARGET idaten_kernels_${id}_in_order)
      set(variant &${id}_in_order::isa)
    endif()
    string(APPEND declarations "namespace ${id} {
constexpr std::array<std::string_view, ${feature_count}> features = {${features}};
constexpr FamilyOrigin origins[] = {${origins}};
constexpr KernelSet kernel_set = {${tables}};
constexpr Isa isa = {\"${name}\", features, &kernel_set, origins, ${variant}};
}\n\n")
    if(name IN_LIST names)
      string(APPEND rows "      ${id}::isa,\n")
    endif()
  endforeach()
  configure_file(${PROJECT_SOURCE_DIR}/src/kernels/kernel_sets.cpp.in ${source} @ONLY)
  target_sources(${library} PRIVATE ${source})
endfunction()
