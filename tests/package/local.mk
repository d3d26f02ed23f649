# What is installed beside the programs. scripts/check-release runs the rest of this directory.

SCRIPT_TESTS += tests/package/documents.sh tests/package/manual.sh tests/package/moved.sh \
	tests/package/units.sh
EXTRA_DIST += tests/package/booted.sh tests/package/follow.sh tests/package/installed.sh

if HAVE_TESTS
AM_TESTS_ENVIRONMENT += export TEST_CC='$(CC)' TEST_INCLUDEDIR='$(includedir)' \
	TEST_MANDIR='$(mandir)' TEST_PREFIX='$(prefix)' \
	TEST_SYSTEMUNITDIR='$(systemunitdir)' TEST_USERUNITDIR='$(userunitdir)';
endif
