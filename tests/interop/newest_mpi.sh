#!/bin/bash
# The newest Open MPI, from conda-forge, with its own UCX, libfabric and rdma-core.
# shellcheck source=tests/support/mpi.sh
. "$TEST_SRCDIR/tests/support/mpi.sh"
# shellcheck source=tests/support/conda.sh
. "$TEST_SRCDIR/tests/support/conda.sh"

newest=$scratch/openmpi

install_newest() {
	install_from_conda "$newest" 'openmpi>=5' 'ucx>=1.22'
	build_ranks -I"$newest/include" -L"$newest/lib" -Wl,-rpath,"$newest/lib" -lmpi
	ldd ranks >libraries
	grep "$newest/.*libmpi" libraries
	note "$(cd "$newest/conda-meta" && echo {openmpi,ucx,libfabric,rdma-core}-[0-9]* | sed 's/\.json//g')"
}

# with_newest TEST [ARGUMENT]...
with_newest() {
	need micromamba
	[[ $1 == install_newest || -x $newest/bin/mpirun ]]
	# It has been moved from where it was installed.
	export PATH=$newest/bin:$PATH {OPAL,PMIX,PRTE}_PREFIX="$newest"
	"$@"
}

# Open MPI 5 has no one-sided calls over an MTL, and its btl ofi refuses ofi_rxm. They go by TCP.
libfabric=(over_libfabric 2 --mca osc rdma --mca btl 'self,tcp'
	--mca opal_common_ofi_provider_include 'verbs;ofi_rxm')

check "the newest Open MPI is installed" with_newest install_newest
check_on_hosts roce "pml ucx over RC" with_newest over_ucx rc_v,ud_v,self "by_hand datagrams"
check_on_hosts roce "pml ucx over UD" with_newest over_ucx ud_v,self datagrams
check_on_hosts roce "mtl ofi" with_newest "${libfabric[@]}"
# On an iWARP device libfabric offers no immediate data, which the default layout of tags needs.
check_on_hosts iwarp "mtl ofi" with_newest "${libfabric[@]}" --mca mtl_ofi_tag_mode ofi_tag_1
