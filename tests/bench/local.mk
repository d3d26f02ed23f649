# The benchmark, which scripts/bench runs. It is built with the tests, and is never one of them.

TEST_HELPERS += tests/bench/scaling tests/bench/setup
tests_bench_scaling_LDADD = $(RDMACM_LIBS)
tests_bench_setup_LDADD = libclient.la libcommon.la $(RDMACM_LIBS)
EXTRA_DIST += tests/bench/bench.py tests/bench/measures.py
