# Tests. They run on a tree installed under stage/. See docs/testing.md.

EXTRA_DIST += tests/data $(SCRIPT_TESTS)

SCRIPT_TESTS =
TEST_EXTENSIONS = .test .sh

if HAVE_TESTS
CHECK_TESTS =
TESTS = $(CHECK_TESTS) $(SCRIPT_TESTS)
# scripts/test overrides check_PROGRAMS, to build only what a run needs.
TEST_HELPERS =
check_PROGRAMS = $(CHECK_TESTS) $(TEST_HELPERS)
check_DATA = stage

AM_CPPFLAGS += -I$(srcdir)/tests $(CHECK_CFLAGS) -DTEST_SRCDIR='"$(abs_srcdir)"'
tests/%.o tests/%.lo: STRICT_CFLAGS =

include tests/support/local.mk
include tests/mpa/local.mk
include tests/cm/local.mk
include tests/core/local.mk
include tests/provider/local.mk
include tests/datapath/local.mk
include tests/engine/local.mk
include tests/daemon/local.mk
include tests/libiwcm/local.mk
include tests/iwcmctl/local.mk
include tests/device/local.mk
include tests/device/peers/local.mk
include tests/device/stock/local.mk
include tests/interop/local.mk
include tests/fuzz/local.mk
include tests/bench/local.mk

TEST_LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
SH_LOG_DRIVER = $(TEST_LOG_DRIVER)

# A build with AddressSanitizer sets TEST_SANITIZER to that runtime's path. A sanitizer's own exit
# status is 1, which a test of a refusal would accept.
STAGE = $(abs_builddir)/stage
AM_TESTS_ENVIRONMENT = export \
	PATH='$(STAGE)$(bindir):$(STAGE)$(sbindir)':"$$PATH":/usr/sbin:/sbin \
	TEST_SRCDIR='$(abs_srcdir)' TEST_STAGE='$(STAGE)' \
	TEST_BINDIR='$(bindir)' TEST_SBINDIR='$(sbindir)' TEST_LIBDIR='$(libdir)' \
	TEST_SANITIZER='$(TEST_SANITIZER)' LSAN_OPTIONS=exitcode=86 UBSAN_OPTIONS=exitcode=86 \
	TEST_PRELOAD='$(TEST_SANITIZER) $(STAGE)$(pkglibdir)/libiwcm-verbs.so';

stage: all
	$(AM_V_GEN)rm -rf stage && $(MAKE) $(AM_MAKEFLAGS) install DESTDIR='$(STAGE)' >stage.log 2>&1 || \
		{ cat stage.log; exit 1; }

clean-local:
	rm -rf stage stage.log
else
check-local:
	@echo "The tests need Check and librdmacm. scripts/test installs them." >&2; exit 1
endif
