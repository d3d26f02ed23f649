ACLOCAL_AMFLAGS = -I m4

relative_to_bin = $(shell realpath -ms --relative-to='$(bindir)' '$(1)')

AM_CPPFLAGS = -include config.h -I$(srcdir)/include -I$(srcdir)/src \
	$(EVENT_CFLAGS) $(INIH_CFLAGS) $(ISAL_CFLAGS) $(JANSSON_CFLAGS) $(VERBS_CFLAGS) \
	-DSBINDIR='"$(sbindir)"' -DSYSCONFDIR='"$(sysconfdir)"' \
	-DBIN_TO_SBIN='"$(call relative_to_bin,$(sbindir))"' \
	-DBIN_TO_PKGLIB='"$(call relative_to_bin,$(pkglibdir))"'

# Callbacks and the verbs interface fix many a parameter that is of no use to us.
BASE_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wno-unused-parameter -Wshadow \
	-Wmissing-prototypes -Wstrict-prototypes -Wformat=2
AM_CFLAGS = $(BASE_CFLAGS) $(STRICT_CFLAGS)

pkginclude_HEADERS = include/iwcm/abi.h include/iwcm/inspect.h include/iwcm/iwcm.h \
	include/iwcm/mpa.h include/iwcm/records.h include/iwcm/types.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = iwcm.pc iwcm-mpa.pc
dist_doc_DATA = README.md LICENSE docs/architecture.md docs/testing.md conf/iwcmd.conf
dist_man_MANS = man/iwcm.7 man/iwcmctl.1 man/iwcmd.8 man/iwcmd.conf.5
completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = conf/completion/iwcmctl
examplesdir = $(docdir)/examples
dist_examples_DATA = examples/client.c examples/server.c

EXTRA_DIST = .clang-format .clang-tidy autogen.sh scripts \
	mpa/libiwcm-mpa.map src/libiwcm/libiwcm.map src/verbs/libiwcm-verbs.map

# The parts. Programs and the preloaded device carry their own copy of each, so that an installed
# tree works wherever it is put.

noinst_LTLIBRARIES = libcommon.la libmpa.la libcm.la libclient.la librdmap.la libdatapath.la

libcommon_la_SOURCES = \
	src/common/addr.c \
	src/common/addr.h \
	src/common/bytes.h \
	src/common/cause.c \
	src/common/cause.h \
	src/common/clock.h \
	src/common/escape.c \
	src/common/escape.h \
	src/common/hash.h \
	src/common/lock.h \
	src/common/names.c \
	src/common/packet.c \
	src/common/packet.h \
	src/common/util.h

libmpa_la_SOURCES = mpa/fpdu.c mpa/frame.c mpa/negotiate.c
libmpa_la_LIBADD = $(ISAL_LIBS)

libcm_la_SOURCES = \
	src/cm/cm.h \
	src/cm/listener.c \
	src/cm/node.c \
	src/cm/partner.c \
	src/cm/qp_table.c \
	src/cm/setup.c \
	src/cm/step.h \
	src/cm/table.c \
	src/cm/teardown.c

libclient_la_SOURCES = \
	src/libiwcm/calls.c \
	src/libiwcm/channel.c \
	src/libiwcm/channel.h \
	src/libiwcm/events.c \
	src/libiwcm/inspect.c \
	src/libiwcm/locate.c \
	src/libiwcm/locate.h \
	src/libiwcm/open.c \
	src/libiwcm/socket.c \
	src/libiwcm/socket.h

librdmap_la_SOURCES = \
	src/rdmap/receive.c \
	src/rdmap/region.c \
	src/rdmap/region.h \
	src/rdmap/stream.h \
	src/rdmap/transmit.c \
	src/rdmap/wire.c \
	src/rdmap/wire.h \
	src/rdmap/work.c \
	src/rdmap/work.h

libdatapath_la_SOURCES = \
	src/datapath/conn.c \
	src/datapath/conn.h \
	src/datapath/socket.c \
	src/datapath/transport.h

DATA_PATH = libdatapath.la librdmap.la libmpa.la libclient.la libcommon.la

# Libraries

lib_LTLIBRARIES = libiwcm.la libiwcm-mpa.la

libiwcm_la_SOURCES =
libiwcm_la_LIBADD = libclient.la libcommon.la
libiwcm_la_LDFLAGS = -version-info 0:0:0 -Wl,--version-script=$(srcdir)/src/libiwcm/libiwcm.map
EXTRA_libiwcm_la_DEPENDENCIES = src/libiwcm/libiwcm.map

libiwcm_mpa_la_SOURCES =
libiwcm_mpa_la_LIBADD = libmpa.la
libiwcm_mpa_la_LDFLAGS = -version-info 0:0:0 -Wl,--version-script=$(srcdir)/mpa/libiwcm-mpa.map
EXTRA_libiwcm_mpa_la_DEPENDENCIES = mpa/libiwcm-mpa.map

pkglib_LTLIBRARIES = libiwcm-verbs.la

libiwcm_verbs_la_SOURCES = \
	src/verbs/bell.c \
	src/verbs/bell.h \
	src/verbs/cq.c \
	src/verbs/cq.h \
	src/verbs/device.c \
	src/verbs/device.h \
	src/verbs/fork.c \
	src/verbs/hooks.c \
	src/verbs/memory.c \
	src/verbs/memory.h \
	src/verbs/post.c \
	src/verbs/progress.c \
	src/verbs/progress.h \
	src/verbs/qp.c \
	src/verbs/qp.h \
	src/verbs/qp_conn.c \
	src/verbs/ucma.c \
	src/verbs/ucma.h \
	src/verbs/ucma_address.c \
	src/verbs/ucma_commands.h \
	src/verbs/ucma_connection.c \
	src/verbs/ucma_id.c \
	src/verbs/ucma_id.h \
	src/verbs/ucma_link.c \
	src/verbs/ucma_link.h \
	src/verbs/unsupported.c \
	src/verbs/verbose.c \
	src/verbs/verbose.h
libiwcm_verbs_la_LIBADD = $(DATA_PATH)
libiwcm_verbs_la_LDFLAGS = -module -avoid-version \
	-Wl,--version-script=$(srcdir)/src/verbs/libiwcm-verbs.map
EXTRA_libiwcm_verbs_la_DEPENDENCIES = src/verbs/libiwcm-verbs.map

# Programs

sbin_PROGRAMS = iwcmd
iwcmd_SOURCES = \
	src/iwcmd/call.h \
	src/iwcmd/call_connection.c \
	src/iwcmd/call_inspect.c \
	src/iwcmd/commands.c \
	src/iwcmd/commands.h \
	src/iwcmd/daemon.c \
	src/iwcmd/daemon.h \
	src/iwcmd/endpoint.c \
	src/iwcmd/endpoint.h \
	src/iwcmd/fault.c \
	src/iwcmd/fault.h \
	src/iwcmd/id.c \
	src/iwcmd/id.h \
	src/iwcmd/link.c \
	src/iwcmd/link.h \
	src/iwcmd/log.c \
	src/iwcmd/log.h \
	src/iwcmd/main.c \
	src/iwcmd/record.c \
	src/iwcmd/record.h \
	src/iwcmd/settings.c \
	src/iwcmd/settings.h \
	src/iwcmd/tcp.c \
	src/iwcmd/tcp.h \
	src/iwcmd/watch.c \
	src/iwcmd/watch.h
iwcmd_LDADD = libcm.la libmpa.la libcommon.la $(EVENT_LIBS) $(INIH_LIBS)

bin_PROGRAMS = iwcmctl
iwcmctl_SOURCES = \
	src/iwcmctl/connect.c \
	src/iwcmctl/daemon.c \
	src/iwcmctl/fault.c \
	src/iwcmctl/inspect.c \
	src/iwcmctl/iwcmctl.h \
	src/iwcmctl/listen.c \
	src/iwcmctl/main.c \
	src/iwcmctl/options.c \
	src/iwcmctl/options.h \
	src/iwcmctl/output.c \
	src/iwcmctl/output.h \
	src/iwcmctl/output_json.c \
	src/iwcmctl/output_prometheus.c \
	src/iwcmctl/output_text.c \
	src/iwcmctl/parse.c \
	src/iwcmctl/parse.h \
	src/iwcmctl/peers.c \
	src/iwcmctl/peers.h \
	src/iwcmctl/run.c \
	src/iwcmctl/selftest.c
iwcmctl_LDADD = $(DATA_PATH) $(JANSSON_LIBS)

noinst_PROGRAMS = examples/client examples/server
examples_client_LDADD = libiwcm.la
examples_server_LDADD = libiwcm.la

# Tests. They run on a tree installed under stage/. See docs/testing.md.

EXTRA_DIST += tests/data tests/support/tap.sh tests/interop/siw-peer tests/interop/siw.sh \
	$(SCRIPT_TESTS)

SCRIPT_TESTS = tests/system/stock.sh tests/system/tshark.sh

TEST_EXTENSIONS = .test .sh

if HAVE_TESTS
CHECK_TESTS = \
	tests/unit/cm.test \
	tests/unit/mpa_fpdu.test \
	tests/unit/mpa_frame.test \
	tests/unit/rdmap.test \
	tests/unit/recorded.test \
	tests/system/endings.test \
	tests/system/inspect.test \
	tests/system/library.test \
	tests/system/programs.test \
	tests/system/scale.test \
	tests/system/verbs.test

# EXTRA_TESTS=tests/interop/siw.sh adds the tests against siw.
TESTS = $(CHECK_TESTS) $(SCRIPT_TESTS) $(EXTRA_TESTS)
check_PROGRAMS = $(CHECK_TESTS) tests/interop/reject
check_LTLIBRARIES = libtest.la
check_DATA = stage

AM_CPPFLAGS += -I$(srcdir)/tests $(CHECK_CFLAGS) -DTEST_SRCDIR='"$(abs_srcdir)"'
tests/%.o tests/%.lo: STRICT_CFLAGS =

libtest_la_SOURCES = tests/support/channels.c tests/support/channels.h tests/support/output.c \
	tests/support/output.h tests/support/rig.c tests/support/rig.h tests/support/test.c \
	tests/support/test.h
LDADD = libtest.la libcm.la $(DATA_PATH) $(CHECK_LIBS) $(JANSSON_LIBS)

tests_unit_cm_test_SOURCES = tests/unit/cm.c
tests_unit_mpa_fpdu_test_SOURCES = tests/unit/mpa_fpdu.c
tests_unit_mpa_frame_test_SOURCES = tests/unit/mpa_frame.c
tests_unit_rdmap_test_SOURCES = tests/unit/rdmap.c
tests_unit_recorded_test_SOURCES = tests/unit/recorded.c
tests_system_library_test_SOURCES = tests/system/library.c
tests_system_programs_test_SOURCES = tests/system/programs.c
tests_system_endings_test_SOURCES = tests/system/endings.c
tests_system_inspect_test_SOURCES = tests/system/inspect.c
tests_system_scale_test_SOURCES = tests/system/scale.c
tests_system_verbs_test_SOURCES = tests/system/verbs.c
tests_system_verbs_test_LDADD = $(LDADD) $(RDMACM_LIBS)
tests_interop_reject_LDADD = $(RDMACM_LIBS)

TEST_LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
SH_LOG_DRIVER = $(TEST_LOG_DRIVER)

# A build with AddressSanitizer sets TEST_SANITIZER to that runtime's path.
STAGE = $(abs_builddir)/stage
AM_TESTS_ENVIRONMENT = export \
	PATH='$(STAGE)$(bindir):$(STAGE)$(sbindir)':"$$PATH":/usr/sbin:/sbin \
	TEST_SRCDIR='$(abs_srcdir)' TEST_STAGE='$(STAGE)' \
	TEST_BINDIR='$(bindir)' TEST_LIBDIR='$(libdir)' TEST_SANITIZER='$(TEST_SANITIZER)' \
	TEST_PRELOAD='$(TEST_SANITIZER) $(STAGE)$(pkglibdir)/libiwcm-verbs.so';

.PHONY: stage
stage: all
	$(AM_V_GEN)rm -rf stage && $(MAKE) $(AM_MAKEFLAGS) install DESTDIR='$(STAGE)' >stage.log 2>&1 || \
		{ cat stage.log; exit 1; }

clean-local:
	rm -rf stage stage.log
else
check-local:
	@echo "The tests need Check and librdmacm. scripts/test installs them." >&2; exit 1
endif
