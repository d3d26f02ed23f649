# Tests. They run on a tree installed under stage/. See docs/testing.md.

EXTRA_DIST += tests/data tests/support/tap.sh tests/support/unprivileged.sh \
	tests/interop/siw-peer tests/interop/siw.sh \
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
	tests/unit/ring.test \
	tests/system/endings.test \
	tests/system/inspect.test \
	tests/system/library.test \
	tests/system/programs.test \
	tests/system/scale.test

TESTS = $(CHECK_TESTS) $(SCRIPT_TESTS)
check_PROGRAMS = $(CHECK_TESTS) tests/interop/reject tests/interop/states
check_LTLIBRARIES = libtest.la
check_DATA = stage

AM_CPPFLAGS += -I$(srcdir)/tests $(CHECK_CFLAGS) -DTEST_SRCDIR='"$(abs_srcdir)"'
tests/%.o tests/%.lo: STRICT_CFLAGS =

libtest_la_SOURCES = tests/support/channels.c tests/support/channels.h tests/support/output.c \
	tests/support/output.h tests/support/rig.c tests/support/rig.h tests/support/test.c \
	tests/support/test.h
LDADD = libtest.la libcm.la $(DATA_PATH) $(CHECK_LIBS) $(JANSSON_LIBS)

include tests/bench/local.mk
include tests/fuzz/local.mk
include tests/device/local.mk
include tests/hostile/local.mk
include tests/service/local.mk
include tests/limits/local.mk

tests_unit_cm_test_SOURCES = tests/unit/cm.c
tests_unit_mpa_fpdu_test_SOURCES = tests/unit/mpa_fpdu.c
tests_unit_mpa_frame_test_SOURCES = tests/unit/mpa_frame.c
tests_unit_rdmap_test_SOURCES = tests/unit/rdmap.c
tests_unit_recorded_test_SOURCES = tests/unit/recorded.c
tests_unit_ring_test_SOURCES = tests/unit/ring.c
tests_system_library_test_SOURCES = tests/system/library.c
tests_system_programs_test_SOURCES = tests/system/programs.c
tests_system_endings_test_SOURCES = tests/system/endings.c
tests_system_inspect_test_SOURCES = tests/system/inspect.c
tests_system_scale_test_SOURCES = tests/system/scale.c
tests_interop_reject_LDADD = $(RDMACM_LIBS)
tests_interop_states_LDADD = $(RDMACM_LIBS)

TEST_LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
SH_LOG_DRIVER = $(TEST_LOG_DRIVER)

# A build with AddressSanitizer sets TEST_SANITIZER to that runtime's path.
STAGE = $(abs_builddir)/stage
AM_TESTS_ENVIRONMENT = export \
	PATH='$(STAGE)$(bindir):$(STAGE)$(sbindir)':"$$PATH":/usr/sbin:/sbin \
	TEST_SRCDIR='$(abs_srcdir)' TEST_STAGE='$(STAGE)' \
	TEST_BINDIR='$(bindir)' TEST_SBINDIR='$(sbindir)' TEST_LIBDIR='$(libdir)' \
	TEST_SANITIZER='$(TEST_SANITIZER)' \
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
