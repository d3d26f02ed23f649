# The verbs device, through the stock libraries.

CHECK_TESTS += \
	tests/device/buffers.test \
	tests/device/by_hand.test \
	tests/device/confinement.test \
	tests/device/connections.test \
	tests/device/footprint.test \
	tests/device/ids.test \
	tests/device/leaks.test \
	tests/device/mistakes.test \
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
tests_device_ids_test_SOURCES = tests/device/ids.c
tests_device_ids_test_LDADD = $(DEVICE_LDADD)
tests_device_leaks_test_SOURCES = tests/device/leaks.c
tests_device_leaks_test_LDADD = $(NUMBERS_LDADD)
tests_device_mistakes_test_SOURCES = tests/device/mistakes.c
tests_device_mistakes_test_LDADD = $(DEVICE_LDADD)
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

# These choose their own queues and memory, through pairs.h.
CHECK_TESTS += \
	tests/device/cancellation.test \
	tests/device/changing_memory.test \
	tests/device/fork.test \
	tests/device/full_queues.test \
	tests/device/page_faults.test \
	tests/device/polling.test \
	tests/device/rnr.test \
	tests/device/scarce_memory.test \
	tests/device/stopped_daemon.test \
	tests/device/stopped_peer.test \
	tests/device/workload.test

check_LTLIBRARIES += libtestpairs.la
libtestpairs_la_SOURCES = tests/device/pairs.c tests/device/pairs.h \
	tests/device/repeater.c tests/device/repeater.h
PAIRS_LDADD = libtestpairs.la $(DEVICE_LDADD)

tests_device_cancellation_test_SOURCES = tests/device/cancellation.c
tests_device_cancellation_test_LDADD = $(PAIRS_LDADD)
tests_device_changing_memory_test_SOURCES = tests/device/changing_memory.c
tests_device_changing_memory_test_LDADD = $(PAIRS_LDADD)
tests_device_fork_test_SOURCES = tests/device/fork.c
tests_device_fork_test_LDADD = $(PAIRS_LDADD)
tests_device_full_queues_test_SOURCES = tests/device/full_queues.c
tests_device_full_queues_test_LDADD = $(PAIRS_LDADD)
tests_device_page_faults_test_SOURCES = tests/device/page_faults.c
tests_device_page_faults_test_LDADD = $(PAIRS_LDADD)
tests_device_polling_test_SOURCES = tests/device/polling.c
tests_device_polling_test_LDADD = $(PAIRS_LDADD)
tests_device_rnr_test_SOURCES = tests/device/rnr.c
tests_device_rnr_test_LDADD = $(PAIRS_LDADD)
tests_device_scarce_memory_test_SOURCES = tests/device/scarce_memory.c
tests_device_scarce_memory_test_LDADD = $(PAIRS_LDADD)
tests_device_stopped_daemon_test_SOURCES = tests/device/stopped_daemon.c
tests_device_stopped_daemon_test_LDADD = $(PAIRS_LDADD)
tests_device_stopped_peer_test_SOURCES = tests/device/stopped_peer.c
tests_device_stopped_peer_test_LDADD = $(PAIRS_LDADD)
tests_device_workload_test_SOURCES = tests/device/workload.c tests/device/model.c \
	tests/device/model.h
tests_device_workload_test_LDADD = $(PAIRS_LDADD)

# These connect as programs for RoCE do, through numbers.h.
CHECK_TESTS += \
	tests/device/datagrams.test \
	tests/device/dialling.test \
	tests/device/roce_cm.test \
	tests/device/unreliable.test

check_LTLIBRARIES += libtestnumbers.la
libtestnumbers_la_SOURCES = tests/device/numbers.c tests/device/numbers.h
NUMBERS_LDADD = libtestnumbers.la $(DEVICE_LDADD)

tests_device_datagrams_test_SOURCES = tests/device/datagrams.c
tests_device_datagrams_test_LDADD = $(NUMBERS_LDADD)
tests_device_dialling_test_SOURCES = tests/device/dialling.c
tests_device_dialling_test_LDADD = $(NUMBERS_LDADD)
tests_device_roce_cm_test_SOURCES = tests/device/roce_cm.c
tests_device_roce_cm_test_LDADD = $(NUMBERS_LDADD)
tests_device_unreliable_test_SOURCES = tests/device/unreliable.c
tests_device_unreliable_test_LDADD = $(NUMBERS_LDADD)

# What the device says that it is, through verbs and in /sys and /dev.
CHECK_TESTS += \
	tests/device/gids.test \
	tests/device/identity.test \
	tests/device/sysfs.test

SCRIPT_TESTS += tests/device/stock/identity.sh

tests_device_gids_test_SOURCES = tests/device/gids.c
tests_device_gids_test_LDADD = $(DEVICE_LDADD)
tests_device_identity_test_SOURCES = tests/device/identity.c
tests_device_identity_test_LDADD = $(DEVICE_LDADD)
tests_device_sysfs_test_SOURCES = tests/device/sysfs.c
tests_device_sysfs_test_LDADD = $(DEVICE_LDADD)

# Memory windows, and the other verbs that not every card has.
CHECK_TESTS += \
	tests/device/extensions.test \
	tests/device/windows.test

tests_device_extensions_test_SOURCES = tests/device/extensions.c
tests_device_extensions_test_LDADD = $(PAIRS_LDADD)
tests_device_windows_test_SOURCES = tests/device/windows.c
tests_device_windows_test_LDADD = $(PAIRS_LDADD)

# The tools of iwcmctl, as the device sees them.
CHECK_TESTS += \
	tests/device/check.test \
	tests/device/faults.test \
	tests/device/objects.test

SCRIPT_TESTS += tests/device/stock/tools.sh

tests_device_check_test_SOURCES = tests/device/check.c
tests_device_check_test_LDADD = $(DEVICE_LDADD)
tests_device_faults_test_SOURCES = tests/device/faults.c
tests_device_faults_test_LDADD = $(DEVICE_LDADD)
tests_device_objects_test_SOURCES = tests/device/objects.c
tests_device_objects_test_LDADD = $(DEVICE_LDADD)

# These count direct accesses, through copies.h.
CHECK_TESTS += tests/device/direct.test

COPIES_FILES = tests/device/copies.c tests/device/copies.h
tests_device_direct_test_SOURCES = tests/device/direct.c tests/device/freezer.c \
	tests/device/freezer.h $(COPIES_FILES)
tests_device_direct_test_LDADD = $(PAIRS_LDADD)
tests_device_direct_test_LDFLAGS = -export-dynamic
tests_device_workload_test_SOURCES += $(COPIES_FILES)
tests_device_workload_test_LDFLAGS = -export-dynamic
