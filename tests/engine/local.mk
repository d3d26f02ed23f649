# What moves the device's work along.

CHECK_TESTS += tests/engine/deadlines.test

tests_engine_deadlines_test_SOURCES = tests/engine/deadlines.c src/engine/deadlines.c
tests_engine_deadlines_test_CFLAGS = $(AM_CFLAGS)
