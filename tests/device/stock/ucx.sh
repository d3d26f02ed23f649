#!/bin/bash
# UCX's own programs. They are given no transport but the device's.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"

iterations=100
export UCX_NET_DEVICES=iwcm0:1

# perftest TRANSPORTS KINDS TEST BYTES
perftest() {
	local bytes=$((iterations * $4))
	need ucx_perftest
	too_slow_for_a_sanitizer
	export UCX_TLS=$1
	between "ucx_perftest -p PORT" "ucx_perftest $server_address -p PORT -t $3 -s $4 -n $iterations -w 1"
	grep -E "^Final: +$iterations " results
	lacks -E 'UCX +(ERROR|WARN)' results
	case $3 in
	ucp_get) carried "$2" 0 $bytes ;;
	tag_bw | ucp_put_bw) carried "$2" $bytes 0 ;;
	*) carried "$2" $bytes $bytes ;;
	esac
}

# Its client finds its server through rdma_cm, and checks the data. The server never exits.
io_demo_pair() {
	local program="io_demo -p PORT -d 65536:65536 -q"
	need io_demo
	too_slow_for_a_sanitizer
	export UCX_TLS=rc_v,ud_v UCX_SOCKADDR_TLS_PRIORITY=rdmacm
	serve "$program"
	enter_host "$client_host"
	call "$program -o read,write -i $iterations -c 1 $server_address" | tee results
	lacks -E 'UCX +(ERROR|WARN)' results
	grep -F "Client exit with status 'OK'" results
	# It picks each operation at random.
	[[ $(grep "total:$iterations | read" results) =~ \|\ read.*total:([0-9]+)\ \|\ write.*total:([0-9]+) ]]
	carried "rdma_cm by_hand" "${BASH_REMATCH[2]} * 65536" "${BASH_REMATCH[1]} * 65536"
}

# try TRANSPORTS KINDS
try() {
	local each test bytes
	for each in tag_lat:1000 {tag_bw,ucp_put_bw,ucp_get}:65536 {ucp_fadd,ucp_cswap}:8; do
		test=${each%:*} bytes=${each#*:}
		check_on_hosts roce "ucx_perftest -t $test over $1" perftest "$1" "$2" "$test" "$bytes"
	done
}

try rc_v,ud_v "by_hand datagrams"
try ud_v datagrams
check_on_hosts roce "io_demo, through rdma_cm" io_demo_pair
