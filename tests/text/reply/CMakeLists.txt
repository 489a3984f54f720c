idaten_add_test(reply SOURCES reply_parser_test.cpp USES idaten_reply)
