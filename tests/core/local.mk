# What verbs mean, without I/O.

CORE_PAIR = tests/core/pair.c tests/core/pair.h

CHECK_TESTS += \
	tests/core/datagrams.test \
	tests/core/infiniband.test \
	tests/core/memory.test \
	tests/core/queues.test \
	tests/core/states.test \
	tests/core/windows.test \
	tests/core/workload.test

tests_core_infiniband_test_SOURCES = tests/core/infiniband.c $(CORE_PAIR)
tests_core_memory_test_SOURCES = tests/core/memory.c
tests_core_queues_test_SOURCES = tests/core/queues.c $(CORE_PAIR)
tests_core_states_test_SOURCES = tests/core/states.c $(CORE_PAIR)
tests_core_windows_test_SOURCES = tests/core/windows.c $(CORE_PAIR)
tests_core_workload_test_SOURCES = tests/core/workload.c tests/device/model.c $(CORE_PAIR)
tests_core_workload_test_LDADD = $(LDADD) $(RDMACM_LIBS)
tests_core_datagrams_test_SOURCES = tests/core/datagrams.c
