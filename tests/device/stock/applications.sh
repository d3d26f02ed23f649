#!/bin/bash
# qperf, fio and libfabric.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"

# qperf_test TEST USE-RDMA-CM
qperf_test() {
	local figure
	case $1 in
	*_bw) figure=bw ;;
	*_lat) figure=latency ;;
	*) figure=msg_rate ;;
	esac
	serve "qperf -lp PORT"
	call "qperf 127.0.0.1 -lp PORT -t 1 -cm $2 $1" | tee results
	grep -x "$1:" results
	grep -E "^ +$figure += +[0-9.]*[1-9]" results
}

fio_test() {
	local job="fio --name=job --ioengine=rdma --port=PORT --bs=64k --size=32m --iodepth=16"
	serve "$job --rw=read --output=/dev/null"
	call "$job --rw=write --hostname=127.0.0.1 --verb=$1 --output-format=json" | sed -n '/^{/,$p' >results
	wait "$server"
	jq -en 'input.jobs[0] | .error == 0 and .write.io_kbytes == 32768' results
}

# fi_pingpong_test ENDPOINT KIND SIZE BYTES: the last two are those of its largest message.
fi_pingpong_test() {
	local program="fi_pingpong -p verbs -e $1 -c -I 5"
	between "$program -B PORT" "$program -P PORT $server_address"
	grep -E "^$3 +5 +=5 " results
	carried "$2" "5 * $4" "5 * $4"
}

for test in bw bi_bw lat rdma_{read,write}_{bw,lat} rdma_write_poll_lat {compare_swap,fetch_add}_mr; do
	check "qperf rc_$test" qperf_test "rc_$test" 0
	check "qperf -cm1 rc_$test" qperf_test "rc_$test" 1
done
for test in ver_rc_{compare_swap,fetch_add}; do
	check "qperf $test" qperf_test "$test" 0
	check "qperf -cm1 $test" qperf_test "$test" 1
done
for verb in write read send; do
	check "fio verb=$verb" fio_test $verb
done
for personality in iwarp roce; do
	for endpoint in msg rdm; do
		check_on_hosts $personality "fi_pingpong -e $endpoint" fi_pingpong_test $endpoint rdma_cm 1m 1048576
	done
done
# libfabric offers no datagrams on an iWARP device.
check_on_hosts roce "fi_pingpong -e dgram" fi_pingpong_test dgram datagrams 1k 1024
