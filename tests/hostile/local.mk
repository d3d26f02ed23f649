# The device against bad peers, bad networks, and its own teardown; and in large numbers.

CHECK_TESTS += \
	tests/hostile/conduct.test \
	tests/hostile/deadlines.test \
	tests/hostile/footprint.test \
	tests/hostile/network.test \
	tests/hostile/scribbles.test \
	tests/hostile/soak.test \
	tests/hostile/teardown.test \
	tests/hostile/terminates.test

check_LTLIBRARIES += libtesthostile.la
libtesthostile_la_SOURCES = tests/hostile/peer.c tests/hostile/peer.h \
	tests/hostile/usage.c tests/hostile/usage.h
HOSTILE_LDADD = libtesthostile.la $(DEVICE_LDADD)

tests_hostile_conduct_test_SOURCES = tests/hostile/conduct.c
tests_hostile_conduct_test_LDADD = $(HOSTILE_LDADD)
tests_hostile_deadlines_test_SOURCES = tests/hostile/deadlines.c src/engine/deadlines.c
tests_hostile_deadlines_test_CFLAGS = $(AM_CFLAGS)
tests_hostile_footprint_test_SOURCES = tests/hostile/footprint.c
tests_hostile_footprint_test_LDADD = $(HOSTILE_LDADD)
tests_hostile_network_test_SOURCES = tests/hostile/network.c tests/hostile/cable.c \
	tests/hostile/cable.h
tests_hostile_network_test_LDADD = $(HOSTILE_LDADD)
tests_hostile_scribbles_test_SOURCES = tests/hostile/scribbles.c
tests_hostile_scribbles_test_LDADD = $(HOSTILE_LDADD)
tests_hostile_soak_test_SOURCES = tests/hostile/soak.c tests/hostile/workers.c \
	tests/hostile/workers.h
tests_hostile_soak_test_LDADD = $(HOSTILE_LDADD)
tests_hostile_teardown_test_SOURCES = tests/hostile/teardown.c
tests_hostile_teardown_test_LDADD = $(HOSTILE_LDADD)
tests_hostile_terminates_test_SOURCES = tests/hostile/terminates.c
tests_hostile_terminates_test_LDADD = $(HOSTILE_LDADD)
