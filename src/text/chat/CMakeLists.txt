idaten_add_layer(chat
  SOURCES arguments.cpp budget.cpp chat_template.cpp expression_parser.cpp filters.cpp globals.cpp
          interpreter.cpp lexer.cpp marked_text.cpp methods.cpp operators.cpp predicates.cpp
          printing.cpp sequence_filters.cpp statement_parser.cpp strings.cpp value.cpp
  USES idaten_json idaten_unicode PkgConfig::utf8proc)
if(EMSCRIPTEN)
  idaten_find_headers(fast_float::headers fast_float/fast_float.h libfast-float-dev)
  target_link_libraries(idaten_chat PRIVATE fast_float::headers)
endif()
