#!/bin/bash
# perftest: each program through rdma_cm (-R) and connected by hand.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"

# default_bytes PROGRAM
default_bytes() {
	case $1 in
	ib_atomic_*) echo 8 ;;
	*_lat) echo 2 ;;
	*) echo 65536 ;;
	esac
}

# iterations PROGRAM [OPTION]...: over all its QPs.
iterations() {
	local each=1000 qps=1
	[[ $1 != ib_write_bw ]] || each=5000
	[[ ! $* =~ -n\ ([0-9]+) ]] || each=${BASH_REMATCH[1]}
	[[ ! $* =~ -q\ ([0-9]+) ]] || qps=${BASH_REMATCH[1]}
	echo $((each * qps))
}

# perftest PROGRAM [OPTION]...: the client must print a result for all the iterations.
perftest() {
	local program="$* -F -p PORT"
	serve "$program"
	call "$program 127.0.0.1" >results
	wait "$server"
	has_result "$(default_bytes "$1")" "$(iterations "$@")" results
}

try() {
	check "$*" perftest "$@"
}

# Its client sleeps for ever once its server is 340 messages behind, which load can always cause.
send_with_events() {
	[[ ${TEST_IDLE_MACHINE-} ]] || skip "it needs TEST_IDLE_MACHINE"
	perftest ib_send_bw "$@" -e
}

for way in -R ""; do
	for verb in send write read atomic; do
		try "ib_${verb}_lat" $way
		try "ib_${verb}_bw" $way
		try "ib_${verb}_bw" $way -b
		try "ib_${verb}_bw" $way -q 4
	done
	# perftest has no events for Writes.
	for verb in send read atomic; do
		try "ib_${verb}_lat" $way -e
	done
	try ib_read_bw $way -e
	try ib_atomic_bw $way -e
	check "ib_send_bw${way:+ $way} -e" send_with_events $way
	# With credit for every message it cannot happen. perftest cuts -r to -n, and makes it even.
	try ib_send_bw $way -e -n 999 -r 1000
	try ib_send_lat $way --use-srq
	# With -q as well, perftest can deadlock by itself: see docs/verbs.md.
	try ib_send_bw $way --use-srq
	try ib_atomic_bw $way -A CMP_AND_SWAP
done
