#!/bin/bash
# rdma-core's own programs, and our examples.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"

pair_over_ipv6() {
	need_ipv6
	pair "$@"
}

devinfo() {
	"${run[@]}" ibv_devinfo -v >info
	grep -P 'hca_id:\s+iwcm0' info
	grep -P 'transport:\s+iWARP' info
	grep -P 'state:\s+PORT_ACTIVE' info
	grep -F 'GID[  0]' info
}

# Validation is rping's own; the count shows that it did not stop early.
rping_pair() {
	pair "rping -s -a $1 -C 100 -V ${2-}" "rping -c -a $1 -C 100 -V -v ${2-}" >pings
	[[ $(grep -c '^ping data: rdma-ping-' pings) == 100 ]]
}

# rping closes its channel under a running event thread, so its exit is a race that we must not lose.
rping_exits_cleanly() {
	for _ in {1..40}; do
		pair "rping -s -a 127.0.0.1 -C 1" "rping -c -a 127.0.0.1 -C 1"
	done
}

rping_over_ipv6() {
	need_ipv6
	rping_pair ::1 "$@"
}

# verbose_rping PORT EXPECTED [STATUS]: it must fail, and run -v must say why.
verbose_rping() {
	exits_with "${3-255}" "${run[@]}" iwcmctl run -v -- rping -c -a 127.0.0.1 -p "$1" -C 1 2>said
	grep "^iwcm: .* connection with 127.0.0.1:$1: $2" said
}

rping_under_a_fault() {
	"${wrapper[@]}" iwcmctl fault add 1 reject --count 1
	verbose_rping 1 'a fault was injected, as if the request was rejected'
	grep 'RDMA_CM_EVENT_REJECTED, error -111' said
}

rping_given_too_much() {
	start "${wrapper[@]}" iwcmctl listen 127.0.0.1:0 --count 1 --private-data "$(printf '%300s' '')" "$@"
	await find_port
	verbose_rping "$port" 'the private data is over the limit'
	wait $!
}

# listen posts no receive, so rping's first Send gets a Terminate. rping exits with 0 if it
# sees the disconnect before the flush.
rping_terminated() {
	start "${wrapper[@]}" iwcmctl listen 127.0.0.1:0 --count 1
	await find_port
	verbose_rping "$port" 'a Terminate was received: a Send found no receive posted' '0|255'
	wait $!
}

# The server stays, and takes one client after another.
rping_persistent() {
	serve "rping -s -P -a 127.0.0.1 -p PORT -V"
	for _ in 1 2 3; do
		call "rping -c -a 127.0.0.1 -p PORT -C 10 -V -v" >pings
		[[ $(grep -c '^ping data: rdma-ping-' pings) == 10 ]]
	done
}

# Each end holds three descriptors for a connection. Its server never exits.
cmtime_under_a_low_limit() {
	(($(ulimit -Hn) >= 16000)) || skip "the hard limit on descriptors is under 16,000"
	ulimit -Sn 1024
	serve "cmtime -b 127.0.0.1 -p PORT"
	call "cmtime -s 127.0.0.1 -p PORT -c 5000" >timings 2>&1
	cat timings
	grep '^disconnect' timings
	lacks -iE 'error|fail' timings
}

# rstream_pair PROGRAM OPTIONS
rstream_pair() {
	pair_on_port "$1 -p PORT $2" "$1 -s 127.0.0.1 -p PORT $2" >rates
	[[ $(grep -c '^custom ' rates) == 2 ]]
}

# pingpong PROGRAM OPTIONS
pingpong() {
	pair_on_port "$1 -p PORT $2" "$1 -p PORT $2 127.0.0.1" >rates
	cat rates
	[[ $(grep -c '^1000 iters in' rates) == 2 ]]
	lacks 'invalid data' rates
}

examples() {
	local name flags pid libdir=$scratch/stage$TEST_LIBDIR
	read -ra flags < <(PKG_CONFIG_SYSROOT_DIR=$scratch/stage PKG_CONFIG_LIBDIR=$libdir/pkgconfig \
		PKG_CONFIG_ALLOW_SYSTEM_CFLAGS=1 PKG_CONFIG_ALLOW_SYSTEM_LIBS=1 pkg-config --cflags --libs iwcm)
	for name in server client; do
		cc "$TEST_SRCDIR/examples/$name.c" "${flags[@]}" -Wl,-rpath,"$libdir" -o "$name"
		chmod a+rx "$name"
	done
	start "${run[@]}" ./server 0
	pid=$!
	await find_port
	"${run[@]}" ./client 127.0.0.1 "$port" >said
	grep 'the server sent 7 bytes' said
	wait "$pid"
}

exports_of() {
	nm -D --defined-only "$scratch/stage$TEST_LIBDIR/$1" | awk '$2 == "T" { sub(/@.*/, ""); print $3 }' | sort
}

# exports_match LIBRARY PREFIX
exports_match() {
	grep -ohP "\\b$2_\\w+(?=\\()" "$TEST_SRCDIR"/include/iwcm/*.h | sort -u >declared
	exports_of "$1" | diff - declared
}

check "ibv_devinfo -v" devinfo
check "rping" rping_pair 127.0.0.1
check "rping -S 65000" rping_pair 127.0.0.1 "-S 65000"
check "rping over IPv6" rping_over_ipv6
check "rping -S 65000 over IPv6" rping_over_ipv6 "-S 65000"
check "rping with its own QP" rping_pair 127.0.0.1 -q
check "rping, 40 times over" rping_exits_cleanly
check "rping -P" rping_persistent
check "ucmatose" pair "ucmatose" "ucmatose -s 127.0.0.1"
check "ucmatose, 50 connections, migrating" pair "ucmatose -c 50 -m" "ucmatose -s 127.0.0.1 -c 50 -m"
check "ucmatose over IPv6" pair_over_ipv6 "ucmatose -b ::1" "ucmatose -s ::1"
check "rdma_server and rdma_client" pair "rdma_server" "rdma_client -s 127.0.0.1"
check "cmtime -c 5000 with a soft limit of 1,024 descriptors" cmtime_under_a_low_limit
for program in rstream riostream; do
	for options in "-T v" "-T v -T b" "-T v -T n"; do
		check "$program $options" rstream_pair $program "-S 70000 -C 20 -I 5 $options"
	done
done
for options in -c "-c -N" "-c -e -g 0" "-s 1000000 -r 4"; do
	check "ibv_rc_pingpong $options" pingpong ibv_rc_pingpong "$options"
done
for options in -c "-c -e -q 64"; do
	check "ibv_srq_pingpong $options" pingpong ibv_srq_pingpong "$options"
done
check "run -v explains a fault to rping" rping_under_a_fault
check "run -v explains a Terminate to rping" rping_terminated
check "run -v explains a Reply that is too long for rdma_cm" rping_given_too_much
check "run -v explains such a Reject" rping_given_too_much --reject
check "the examples build with pkg-config, and run" examples
check "libiwcm exports its header and no more" exports_match libiwcm.so iwcm
check "libiwcm-mpa exports its header and no more" exports_match libiwcm-mpa.so mpa
