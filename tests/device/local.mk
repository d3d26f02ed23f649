# The verbs device, and stock programs on it.

CHECK_TESTS += \
	tests/device/by_hand.test \
	tests/device/connections.test \
	tests/device/operations.test \
	tests/device/process.test \
	tests/device/queues.test \
	tests/device/transports.test

SCRIPT_TESTS += \
	tests/device/applications.sh \
	tests/device/hosts.sh \
	tests/device/perftest.sh \
	tests/device/preload.sh \
	tests/device/pyverbs.sh
EXTRA_DIST += tests/device/pyverbs.expected tests/device/pyverbs_runner.py

check_LTLIBRARIES += libtestdevice.la
libtestdevice_la_SOURCES = tests/support/device.c tests/support/device.h
DEVICE_LDADD = libtestdevice.la $(LDADD) $(RDMACM_LIBS)

tests_device_by_hand_test_SOURCES = tests/device/by_hand.c
tests_device_by_hand_test_LDADD = $(DEVICE_LDADD)
tests_device_connections_test_SOURCES = tests/device/connections.c
tests_device_connections_test_LDADD = $(DEVICE_LDADD)
tests_device_operations_test_SOURCES = tests/device/operations.c
tests_device_operations_test_LDADD = $(DEVICE_LDADD)
tests_device_process_test_SOURCES = tests/device/process.c
tests_device_process_test_LDADD = $(DEVICE_LDADD)
tests_device_queues_test_SOURCES = tests/device/queues.c
tests_device_queues_test_LDADD = $(DEVICE_LDADD)
tests_device_transports_test_SOURCES = tests/device/transports.c
tests_device_transports_test_LDADD = $(DEVICE_LDADD)
