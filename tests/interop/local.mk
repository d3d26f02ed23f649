# Beside other software. Only scripts/test --all runs release.sh, which builds the last
# release, newest*.sh, which fetch from conda-forge, and siw.sh, which boots a guest.

SCRIPT_TESTS += tests/interop/tshark.sh
EXTRA_DIST += tests/interop/release.sh tests/interop/siw-peer tests/interop/siw.sh
EXTRA_DIST += tests/interop/echo.c tests/interop/newest.sh tests/interop/newest_calls.c
EXTRA_DIST += tests/interop/newest_mpi.sh

TEST_HELPERS += tests/interop/reject tests/interop/states
tests_interop_reject_LDADD = $(RDMACM_LIBS)
tests_interop_states_LDADD = $(RDMACM_LIBS)
