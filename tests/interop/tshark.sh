#!/bin/bash
# tshark reads what rping sends through us. It all happens in a network namespace of our own.
if [[ ${1-} != inside ]] && unshare --map-root-user --net true 2>/dev/null; then
	exec unshare --map-root-user --net "$0" inside
fi
where=${1-}
# shellcheck source=tests/support/tap.sh
. "$TEST_SRCDIR/tests/support/tap.sh"
capture=$scratch/capture.pcapng

# tshark would take short Sends for RPC, and may know the port by another protocol.
dissect() {
	tshark -r "$capture" --disable-protocol rpcordma -o tcp.try_heuristic_first:TRUE \
		-o tcp.reassemble_out_of_order:TRUE "$@" 2>/dev/null
}

# dumpcap says that it is capturing a moment before it does.
capture_is_live() {
	echo probe >/dev/udp/127.0.0.1/9
	[[ $(dissect -Y udp) ]]
}

both_fins_captured() {
	[[ $(dissect -Y 'tcp.flags.fin == 1' -T fields -e tcp.srcport | sort -u | wc -l) == 2 ]]
}

count() {
	grep -c "$1" "$scratch/decoded" || (($? == 1))
}

# expect WHAT OPERATOR NUMBER
expect() {
	echo "$1: $(count "$1"), expected $2 $3"
	test "$(count "$1")" "$2" "$3"
}

# decode_rping ADDRESS SIZE OPERATOR: the operator compares the data segments with one per message.
decode_rping() {
	local dumpcap
	[[ $where == inside ]] || skip "cannot make a network namespace"
	ip link set lo up
	[[ $1 != ::1 ]] || need_ipv6
	rm -f "$capture"
	start_daemon loopback.data=tcp
	start dumpcap -q -i lo -B 64 -w "$capture"
	dumpcap=$!
	await capture_is_live
	pair "rping -s -a $1 -C 100 -V -S $2" "rping -c -a $1 -C 100 -V -S $2"
	await both_fins_captured
	stop "$dumpcap"
	dissect -O iwarp_mpa,iwarp_ddp_rdmap >"$scratch/decoded"

	expect 'Request frame header' -eq 1
	expect 'Reply frame header' -eq 1
	expect 'OpCode: Send' -eq 400
	expect 'OpCode: Read Request' -eq 101 # one is the RTR
	expect 'OpCode: Read Response' "$3" 101
	expect 'OpCode: Write' "$3" 100
	expect 'Last flag: True' -eq 702
	expect 'Good CRC32' -eq "$(count 'OpCode: ')"
	expect 'Bad CRC32\|Malformed\|OpCode: Terminate' -eq 0
}

check "rping, with every CRC good" decode_rping 127.0.0.1 64 -eq
check "rping over IPv6, with every CRC good" decode_rping ::1 64 -eq
check "rping -S 65000, with every CRC good" decode_rping 127.0.0.1 65000 -gt
