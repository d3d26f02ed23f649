# shellcheck shell=bash
# In place of unprivileged.sh, to run ranks.c under the Open MPI that is first in PATH.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"

# We are root in our user namespace.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 TMPDIR=$XDG_RUNTIME_DIR

# build_ranks CC-OPTION...
build_ranks() {
	[[ -e ranks ]] || cc -O1 "$TEST_SRCDIR/tests/device/stock/ranks.c" "$@" -o ranks
	chmod a+rx ranks
}

# In place of ssh. Open MPI tells hosts apart by their names.
write_agent() {
	cat >agent <<-END
		#!/bin/sh
		shift
		export IWCM_SOCKET=$XDG_RUNTIME_DIR/host.$client_host
		unset LD_PRELOAD IWCM_AS
		exec nsenter -t $client_host -n unshare -u sh -c "hostname second && \$*"
	END
	chmod a+rx agent
}

# run_ranks KINDS MIB MPIRUN-OPTION...: four ranks, shared evenly among the hosts. The device must carry
# so much from each to each other. MPI_Sendrecv, MPI_Alltoall, MPI_Put and MPI_Get each make 1 MiB.
run_ranks() {
	local places=$server_address:4 bytes=$((2 * 3 * $2 << 20))
	[[ $server_host == "$client_host" ]] || places=$server_address:2,$client_address:2
	write_agent
	"${wrapper[@]}" timeout --verbose -k 10 "${TEST_TIMEOUT:-120}" \
		mpirun -n 4 --host "$places" --bind-to none --mca plm_rsh_agent "$PWD/agent" \
		--mca mpi_yield_when_idle 1 "${@:3}" iwcmctl run --as "$run_as" -- ./ranks </dev/null | tee said
	grep -x '4 ranks got the right data' said
	carried "$1" $bytes $bytes
}

# over_ucx TRANSPORTS KINDS
over_ucx() {
	run_ranks "$2" 4 --mca pml ucx --mca osc ucx --mca pml_ucx_tls any --mca pml_ucx_devices any \
		-x UCX_TLS="$1" -x UCX_NET_DEVICES=iwcm0:1
}

# over_libfabric MIB MPIRUN-OPTION...
over_libfabric() {
	run_ranks rdma_cm "$1" --mca pml cm --mca mtl ofi "${@:2}"
}
