# Clients and peers that misbehave, the limits, and hosts that lack something.
CHECK_TESTS += tests/limits/blocking.test tests/limits/floods.test tests/limits/refusals.test \
	tests/limits/shortage.test
SCRIPT_TESTS += tests/limits/stock.sh

libtest_la_SOURCES += tests/support/load.c tests/support/load.h tests/support/rogue.c \
	tests/support/rogue.h

tests_limits_blocking_test_SOURCES = tests/limits/blocking.c
tests_limits_floods_test_SOURCES = tests/limits/floods.c
tests_limits_refusals_test_SOURCES = tests/limits/refusals.c
tests_limits_shortage_test_SOURCES = tests/limits/shortage.c
