# The verbs device, through the stock libraries.

CHECK_TESTS += \
	tests/device/buffers.test \
	tests/device/by_hand.test \
	tests/device/confinement.test \
	tests/device/connections.test \
	tests/device/footprint.test \
	tests/device/leaks.test \
	tests/device/old_kernel.test \
	tests/device/operations.test \
	tests/device/process.test \
	tests/device/queues.test \
	tests/device/restart.test \
	tests/device/soak.test \
	tests/device/source_port.test \
	tests/device/teardown.test \
	tests/device/transports.test

tests_device_buffers_test_SOURCES = tests/device/buffers.c
tests_device_buffers_test_LDADD = $(DEVICE_LDADD)
tests_device_by_hand_test_SOURCES = tests/device/by_hand.c
tests_device_by_hand_test_LDADD = $(DEVICE_LDADD)
tests_device_confinement_test_SOURCES = tests/device/confinement.c
tests_device_confinement_test_LDADD = $(DEVICE_LDADD)
tests_device_connections_test_SOURCES = tests/device/connections.c
tests_device_connections_test_LDADD = $(DEVICE_LDADD)
tests_device_footprint_test_SOURCES = tests/device/footprint.c
tests_device_footprint_test_LDADD = $(DEVICE_LDADD)
tests_device_leaks_test_SOURCES = tests/device/leaks.c
tests_device_leaks_test_LDADD = $(DEVICE_LDADD)
tests_device_old_kernel_test_SOURCES = tests/device/old_kernel.c
tests_device_old_kernel_test_LDADD = $(DEVICE_LDADD)
tests_device_operations_test_SOURCES = tests/device/operations.c
tests_device_operations_test_LDADD = $(DEVICE_LDADD)
tests_device_process_test_SOURCES = tests/device/process.c
tests_device_process_test_LDADD = $(DEVICE_LDADD)
tests_device_queues_test_SOURCES = tests/device/queues.c
tests_device_queues_test_LDADD = $(DEVICE_LDADD)
tests_device_restart_test_SOURCES = tests/device/restart.c
tests_device_restart_test_LDADD = $(DEVICE_LDADD)
tests_device_soak_test_SOURCES = tests/device/soak.c tests/device/workers.c tests/device/workers.h
tests_device_soak_test_LDADD = $(DEVICE_LDADD)
tests_device_source_port_test_SOURCES = tests/device/source_port.c
tests_device_source_port_test_LDADD = $(DEVICE_LDADD)
tests_device_teardown_test_SOURCES = tests/device/teardown.c
tests_device_teardown_test_LDADD = $(DEVICE_LDADD)
tests_device_transports_test_SOURCES = tests/device/transports.c
tests_device_transports_test_LDADD = $(DEVICE_LDADD)
