# libiwcm, with a real daemon.

CHECK_TESTS += \
	tests/libiwcm/abi.test \
	tests/libiwcm/endings.test \
	tests/libiwcm/library.test

tests_libiwcm_abi_test_SOURCES = tests/libiwcm/abi.c
tests_libiwcm_endings_test_SOURCES = tests/libiwcm/endings.c
tests_libiwcm_library_test_SOURCES = tests/libiwcm/library.c
