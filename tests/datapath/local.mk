# What carries the device's bytes.

CHECK_TESTS += tests/datapath/ring.test

tests_datapath_ring_test_SOURCES = tests/datapath/ring.c
