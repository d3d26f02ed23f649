# The device's protocols, without I/O.

CHECK_TESTS += tests/provider/iwarp.test tests/provider/native.test

tests_provider_iwarp_test_SOURCES = tests/provider/iwarp.c $(CORE_PAIR)
tests_provider_native_test_SOURCES = tests/provider/native.c $(CORE_PAIR)
