# The benchmark, which scripts/bench runs. It is built with the tests, and is never one of them.

TEST_HELPERS += tests/bench/floors tests/bench/scaling tests/bench/setup
tests_bench_floors_LDADD =
tests_bench_scaling_LDADD = $(RDMACM_LIBS)
tests_bench_setup_LDADD = libclient.la libcommon.la $(RDMACM_LIBS)
if HAVE_OPENSSL
TEST_HELPERS += tests/bench/tls_stream
tests_bench_tls_stream_LDADD = $(OPENSSL_LIBS)
endif
EXTRA_DIST += tests/bench/bench.py tests/bench/measures.py tests/bench/two_hosts.sh
