# The state machine, without I/O.

CHECK_TESTS += \
	tests/cm/reasons.test \
	tests/cm/simulation.test \
	tests/cm/transitions.test

tests_cm_reasons_test_SOURCES = tests/cm/reasons.c
tests_cm_simulation_test_SOURCES = tests/cm/simulation.c tests/cm/sim.h tests/cm/sim_host.c \
	tests/cm/sim_net.c tests/cm/sim_net.h tests/cm/sim_rules.c
tests_cm_transitions_test_SOURCES = tests/cm/transitions.c
