# The device's protocols, without I/O.

CHECK_TESTS += tests/provider/rdmap.test

tests_provider_rdmap_test_SOURCES = tests/provider/rdmap.c
