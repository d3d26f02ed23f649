#!/bin/bash
# Open MPI, on UCX and on libfabric.
# shellcheck source=tests/support/mpi.sh
. "$TEST_SRCDIR/tests/support/mpi.sh"

# with_mpi TEST [ARGUMENT]...
with_mpi() {
	local flags
	need mpirun
	too_slow_for_a_sanitizer
	read -ra flags < <(pkg-config --cflags --libs ompi-c)
	build_ranks "${flags[@]}"
	"$@"
}

check_on_hosts roce "pml ucx over RC" with_mpi over_ucx rc_v,ud_v,self "by_hand datagrams"
check_on_hosts roce "pml ucx over UD" with_mpi over_ucx ud_v,self datagrams
for personality in iwarp roce; do
	check_on_hosts $personality "mtl ofi" with_mpi over_libfabric 4 --mca osc pt2pt \
		--mca mtl_ofi_provider_include 'verbs;ofi_rxm'
done
