#!/bin/bash
# The RoCE personality: programs that use rdma_cm, and the perftest runs that can hang on iWARP.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"

rping_pair() {
	local options="-a $server_address -p PORT -C 50 -S 10000 -V $*"
	between "rping -s $options" "rping -c -v $options"
	[[ $(grep -c '^ping data: rdma-ping-' results) == 50 ]]
	carried rdma_cm "50 * 10000" "50 * 10000"
}

ucmatose_pair() {
	local program="ucmatose -p PORT -c 4 -C 10 -S 1000"
	between "$program" "$program -s $server_address"
	carried rdma_cm "4 * 10 * 1000" "4 * 10 * 1000"
}

server_and_client() {
	between "rdma_server -p PORT" "rdma_client -p PORT -s $server_address"
	carried rdma_cm 16 16
}

stream() {
	local program="rstream -p PORT -S 70000 -C 20 -I 5 -T v"
	between "$program" "$program -s $server_address"
	grep -E '^custom +68k +20 +5 ' results
	carried rdma_cm "70000 * 20 * 5" "70000 * 20 * 5"
}

# perftest BYTES ITERATIONS PROGRAM [OPTION]...: the iterations are those of all its QPs.
perftest() {
	local program="${*:3} -F -p PORT"
	between "$program" "$program $server_address"
	has_result "$1" "$2" results
}

# through_rdma_cm VERB BYTES
through_rdma_cm() {
	perftest "$2" 200 "ib_$1_bw" -R -n 200
	if [[ $1 == read ]]; then carried rdma_cm 0 "200 * $2"; else carried rdma_cm "200 * $2" 0; fi
}

# sends_in_a_row ITERATIONS OPTION...
sends_in_a_row() {
	local rounds=20 round
	[[ -z $TEST_SANITIZER ]] || rounds=1
	for ((round = 0; round < rounds; round++)); do
		perftest 65536 "$1" ib_send_bw "${@:2}"
	done
	carried by_hand "rounds * $1 * 65536" 0
}

check_on_hosts roce rping rping_pair
check_on_hosts roce "rping with its own QP" rping_pair -q
check_on_hosts roce ucmatose ucmatose_pair
check_on_hosts roce "rdma_server and rdma_client" server_and_client
check_on_hosts roce rstream stream
for verb in send write read; do
	check_on_hosts roce "ib_${verb}_bw -R" through_rdma_cm $verb 65536
done
check_on_hosts roce "ib_atomic_bw -R" through_rdma_cm atomic 8
check_on_hosts roce "ib_send_bw -e, again and again" sends_in_a_row 1000 -e
check_on_hosts roce "ib_send_bw --use-srq -q 4, again and again" sends_in_a_row 4000 --use-srq -q 4
