#!/bin/bash
# rdma-core's programs and perftest on RC, UC and UD QPs that they connect by hand.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"

iterations=200

# pingpong TYPE KIND BYTES [OPTION]...
pingpong() {
	local program="ibv_$1_pingpong -g 0 -c -s $3 -n $iterations -p PORT ${*:4}"
	between "$program" "$program $server_address" >rates
	cat rates
	[[ $(grep -c "^$iterations iters in" rates) == 2 ]]
	lacks 'invalid data' rates
	carried "$2" "iterations * $3" "iterations * $3"
}

udaddy_pair() {
	local program="udaddy -c 4 -C 10 -S 1000"
	between "$program" "$program -s $server_address" find_port
	grep -x 'data transfers complete' results
	carried "rdma_cm datagrams" "4 * 10 * 1000" "4 * 10 * 1000"
}

# perftest PROGRAM TYPE BYTES. There are more receives than messages, so UC and UD need lose none.
perftest() {
	local program="$1 -c $2 -s $3 -x 0 -n $iterations -F -p PORT" kind=by_hand bytes=$((iterations * $3))
	[[ $2 != UD ]] || kind=datagrams
	[[ $1 != ib_atomic_* ]] || program=${program/ -s $3/}
	between "$program" "$program $server_address"
	has_result "$3" $iterations results
	case $1 in
	ib_read_*) carried $kind 0 $bytes ;;
	ib_atomic_* | *_lat) carried $kind $bytes $bytes ;;
	*) carried $kind $bytes 0 ;;
	esac
}

# try PERSONALITY PROGRAM TYPE BYTES
try() {
	check_on_hosts "$1" "$2 -c $3" perftest "${@:2}"
}

for personality in iwarp roce; do
	for type in rc uc srq; do
		check_on_hosts $personality "ibv_${type}_pingpong" pingpong $type by_hand 10000
	done
	check_on_hosts $personality ibv_ud_pingpong pingpong ud datagrams 2000
	check_on_hosts $personality "ibv_ud_pingpong -e" pingpong ud datagrams 2000 -e
	check_on_hosts $personality udaddy udaddy_pair
	for verb in send write read; do
		try $personality "ib_${verb}_bw" RC 65536
	done
	try $personality ib_atomic_bw RC 8
	try $personality ib_write_bw UC 65536
	try $personality ib_send_bw UC 65536
	try $personality ib_send_lat UD 2000
done
# On an iWARP device its server gives credit by RDMA Write, which UD does not have.
try roce ib_send_bw UD 2000
