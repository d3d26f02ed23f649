#!/bin/bash
# The newest rdma-core, from conda-forge, with its own libibverbs and librdmacm.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"
# shellcheck source=tests/support/exports.sh
. "$TEST_SRCDIR/tests/support/exports.sh"
# shellcheck source=tests/support/conda.sh
. "$TEST_SRCDIR/tests/support/conda.sh"

newest=$scratch/rdma-core

install_newest() {
	install_from_conda "$newest" 'rdma-core>=65'
	ldd "$newest/bin/rping" >libraries
	grep "$newest/.*librdmacm" libraries
	grep "$newest/.*libibverbs" libraries
}

# with_newest TEST [ARGUMENT]...
with_newest() {
	command -v micromamba >/dev/null || skip "micromamba is missing"
	[[ $1 == install_newest || -x $newest/bin/rping ]]
	PATH=$newest/bin:$PATH
	"$@"
}

devinfo() {
	"${run[@]}" ibv_devinfo -v >info
	grep -P 'state:\s+PORT_ACTIVE' info
	grep -F 'GID[  0]' info
}

rping_pair() {
	pair "rping -s -a 127.0.0.1 -C 100 -V $*" "rping -c -a 127.0.0.1 -C 100 -V -v $*" >pings
	[[ $(grep -c '^ping data: rdma-ping-' pings) == 100 ]]
}

# both_report LINE SERVER CLIENT
both_report() {
	pair_on_port "$2" "$3" >said
	cat said
	[[ $(grep -c "^$1" said) == 2 ]]
	lacks 'invalid data' said
}

# It goes on to connect without QPs, which no iWARP device can do, and its server fails with it.
cmtime_with_qps() {
	local cmtime="cmtime -b 127.0.0.1 -C 127.0.0.1 -p PORT -c 50"
	serve "$cmtime -L"
	dismiss "$server"
	exits_with 1 call "$cmtime" >timings 2>errors
	cat timings errors
	grep -E '^full connect +[1-9]' timings
	grep -F 'Connect (50) test - no QPs' timings
	[[ $(<errors) == 'rdma_connect: Invalid argument' ]]
}

# build NAME [CC-OPTION]...
build() {
	cc "$TEST_SRCDIR/tests/interop/$1.c" "${@:2}" -o "$1.bin"
	chmod a+rx "$1.bin"
}

new_calls() {
	build newest_calls -I"$newest/include" -L"$newest/lib" -Wl,-rpath,"$newest/lib" -lrdmacm -libverbs
	"${run[@]}" ./newest_calls.bin
}

# The daemon has the listener only if the socket became an rsocket. This library's place in
# LD_PRELOAD is before ours or after it, as the user pleases.
rspreload() {
	local theirs=$newest/lib/rsocket/librspreload.so ours=$scratch/stage$TEST_LIBDIR/iwcm/libiwcm-verbs.so list
	list=$theirs:$ours
	[[ $1 == before ]] || list=$ours:$theirs
	build echo
	run+=(env LD_PRELOAD="$list" LD_LIBRARY_PATH="$newest/lib")
	start "${run[@]}" ./echo.bin server 0
	server=$!
	await find_port
	call "./echo.bin client PORT"
	wait "$server"
}

check "the newest rdma-core is installed" with_newest install_newest
check "we export each of its functions that takes one of our objects" with_newest exports_cover "$newest/lib"
check "ibv_devinfo -v" with_newest devinfo
check "rping" with_newest rping_pair
check "rping with its own QP" with_newest rping_pair -q
check "ucmatose" with_newest pair "ucmatose -c 10 -m" "ucmatose -s 127.0.0.1 -c 10 -m"
check "rdma_server and rdma_client" with_newest pair "rdma_server" "rdma_client -s 127.0.0.1"
check "cmtime, with QPs" with_newest cmtime_with_qps
for program in rstream riostream; do
	program+=" -p PORT -S 70000 -C 20 -I 5 -T v"
	check "${program%% *}" with_newest both_report "custom " "$program" "$program -s 127.0.0.1"
done
for program in "ibv_rc_pingpong -c" "ibv_rc_pingpong -c -N" "ibv_rc_pingpong -c -e -g 0" "ibv_srq_pingpong -c"; do
	check "$program" with_newest both_report "1000 iters in" "$program -p PORT" "$program -p PORT 127.0.0.1"
done
check "rdma_write_cm_event, rdma_resolve_addrinfo and ibv_reg_mr_ex" with_newest new_calls
check "librspreload before the device" with_newest rspreload before
check "librspreload after the device" with_newest rspreload after
