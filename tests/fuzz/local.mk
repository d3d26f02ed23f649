# Fuzz targets. NAME.test replays corpus/NAME.hex; scripts/fuzz builds NAME.fuzz with libFuzzer.

CHECK_TESTS += tests/fuzz/abi.test tests/fuzz/frame.test tests/fuzz/portmap.test \
	tests/fuzz/ring.test tests/fuzz/stream.test tests/fuzz/ucma.test
EXTRA_PROGRAMS = tests/fuzz/abi.fuzz tests/fuzz/frame.fuzz tests/fuzz/portmap.fuzz \
	tests/fuzz/ring.fuzz tests/fuzz/stream.fuzz tests/fuzz/ucma.fuzz
EXTRA_DIST += tests/fuzz/corpus

FUZZ_FILES = tests/fuzz/fuzz.c tests/fuzz/fuzz.h
FUZZ_REPLAY = tests/fuzz/replay.c $(FUZZ_FILES)
FUZZ_ENGINE = tests/fuzz/libfuzzer.c $(FUZZ_FILES)
FUZZ_PROGRAM = tests/fuzz/program.c tests/fuzz/program.h
FUZZ_ISLAND = tests/fuzz/island.c tests/fuzz/island.h $(DAEMON_FILES)

tests/fuzz/%.fuzz: private AM_LDFLAGS = -fsanitize=fuzzer

tests_fuzz_abi_test_SOURCES = tests/fuzz/abi.c $(FUZZ_ISLAND) $(FUZZ_REPLAY)
tests_fuzz_abi_fuzz_SOURCES = tests/fuzz/abi.c $(FUZZ_ISLAND) $(FUZZ_ENGINE)
tests_fuzz_abi_test_LDADD = $(LDADD) $(DAEMON_LIBS)
tests_fuzz_abi_fuzz_LDADD = $(tests_fuzz_abi_test_LDADD)

tests_fuzz_frame_test_SOURCES = tests/fuzz/frame.c $(FUZZ_REPLAY)
tests_fuzz_frame_fuzz_SOURCES = tests/fuzz/frame.c $(FUZZ_ENGINE)

tests_fuzz_portmap_test_SOURCES = tests/fuzz/portmap.c $(FUZZ_REPLAY)
tests_fuzz_portmap_fuzz_SOURCES = tests/fuzz/portmap.c $(FUZZ_ENGINE)

tests_fuzz_ring_test_SOURCES = tests/fuzz/ring.c $(FUZZ_PROGRAM) $(FUZZ_REPLAY)
tests_fuzz_ring_fuzz_SOURCES = tests/fuzz/ring.c $(FUZZ_PROGRAM) $(FUZZ_ENGINE)

tests_fuzz_stream_test_SOURCES = tests/fuzz/stream.c $(FUZZ_PROGRAM) $(FUZZ_REPLAY)
tests_fuzz_stream_fuzz_SOURCES = tests/fuzz/stream.c $(FUZZ_PROGRAM) $(FUZZ_ENGINE)

tests_fuzz_ucma_test_SOURCES = tests/fuzz/ucma.c $(FUZZ_ISLAND) $(FUZZ_REPLAY)
tests_fuzz_ucma_fuzz_SOURCES = tests/fuzz/ucma.c $(FUZZ_ISLAND) $(FUZZ_ENGINE)
tests_fuzz_ucma_test_LDADD = libiwcm-verbs.la $(LDADD) $(DAEMON_LIBS)
tests_fuzz_ucma_fuzz_LDADD = $(tests_fuzz_ucma_test_LDADD)
