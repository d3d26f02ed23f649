# What moves the device's work along.

CHECK_TESTS += tests/engine/deadlines.test tests/engine/standby.test

tests_engine_deadlines_test_SOURCES = tests/engine/deadlines.c src/engine/deadlines.c
tests_engine_deadlines_test_CFLAGS = $(AM_CFLAGS)
tests_engine_standby_test_SOURCES = tests/engine/standby.c src/engine/standby.c
tests_engine_standby_test_CFLAGS = $(AM_CFLAGS)
