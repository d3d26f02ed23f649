# Memory windows, and the other verbs that not every card has.

CHECK_TESTS += \
	tests/device/extensions.test \
	tests/device/windows.test

tests_device_extensions_test_SOURCES = tests/device/extensions.c
tests_device_extensions_test_LDADD = $(PAIRS_LDADD)
tests_device_windows_test_SOURCES = tests/device/windows.c
tests_device_windows_test_LDADD = $(PAIRS_LDADD)
