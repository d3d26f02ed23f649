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
