# tests/python/test_targets.py runs it under an emulator.
idaten_add_test_program(run_model SOURCES run_model.cpp
                        USES idaten_frontends idaten_models idaten_runtime GTest::gtest)
set_property(TARGET run_model PROPERTY EXCLUDE_FROM_ALL ON)
