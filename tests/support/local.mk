# What the tests share.

EXTRA_DIST += tests/support/certificates.sh tests/support/tap.sh tests/support/unprivileged.sh
EXTRA_DIST += tests/support/conda.sh tests/support/exports.sh tests/support/mpi.sh
SCRIPT_TESTS += tests/support/tap_test.sh

check_LTLIBRARIES = libtest.la libtestdevice.la

libtest_la_SOURCES = \
	tests/support/channels.c tests/support/channels.h \
	tests/support/dice.h \
	tests/support/iwpmd.h \
	tests/support/load.c tests/support/load.h \
	tests/support/network.c tests/support/network.h \
	tests/support/output.c tests/support/output.h \
	tests/support/rig.c tests/support/rig.h \
	tests/support/rogue.c tests/support/rogue.h \
	tests/support/seccomp.c tests/support/seccomp.h \
	tests/support/test.c tests/support/test.h
LDADD = libtest.la libcm.la $(DATA_PATH) $(CHECK_LIBS) $(JANSSON_LIBS)

libtestdevice_la_SOURCES = \
	tests/support/device.c tests/support/device.h \
	tests/support/peer.c tests/support/peer.h \
	tests/support/translate.c tests/support/translate.h \
	tests/support/usage.c tests/support/usage.h
DEVICE_LDADD = libtestdevice.la $(LDADD) $(RDMACM_LIBS)
