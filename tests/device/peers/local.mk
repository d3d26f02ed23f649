# The device against bad peers and bad networks.

CHECK_TESTS += \
	tests/device/peers/conduct.test \
	tests/device/peers/hosts.test \
	tests/device/peers/network.test \
	tests/device/peers/paths.test \
	tests/device/peers/scribbles.test \
	tests/device/peers/segments.test \
	tests/device/peers/terminates.test

tests_device_peers_conduct_test_SOURCES = tests/device/peers/conduct.c
tests_device_peers_conduct_test_LDADD = $(DEVICE_LDADD)
tests_device_peers_hosts_test_SOURCES = tests/device/peers/hosts.c tests/device/peers/cable.c \
	tests/device/peers/cable.h
tests_device_peers_hosts_test_LDADD = $(NUMBERS_LDADD)
tests_device_peers_network_test_SOURCES = tests/device/peers/network.c tests/device/peers/cable.c \
	tests/device/peers/cable.h
tests_device_peers_network_test_LDADD = $(DEVICE_LDADD)
tests_device_peers_scribbles_test_SOURCES = tests/device/peers/scribbles.c
tests_device_peers_scribbles_test_LDADD = $(DEVICE_LDADD)
tests_device_peers_paths_test_SOURCES = tests/device/peers/paths.c
tests_device_peers_paths_test_LDADD = $(DEVICE_LDADD)
tests_device_peers_segments_test_SOURCES = tests/device/peers/segments.c \
	tests/device/peers/cable.c tests/device/peers/cable.h
tests_device_peers_segments_test_LDADD = $(DEVICE_LDADD)
tests_device_peers_terminates_test_SOURCES = tests/device/peers/terminates.c
tests_device_peers_terminates_test_LDADD = $(DEVICE_LDADD)
