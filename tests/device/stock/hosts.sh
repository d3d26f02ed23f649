#!/bin/bash
# Two hosts: network namespaces on a veth pair, each with a daemon.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"

# between SERVER CLIENT: leaves the client's output in the file "results".
between() {
	local first second
	make_host
	first=$host
	enter_host "$first"
	make_host
	second=$host
	"${wrapper[@]}" sh -ec "ip link add name v0 type veth peer name v1 netns $second
		ip address add 198.51.100.1/24 dev v0; ip link set v0 up"
	serve "$1"
	enter_host "$second"
	"${wrapper[@]}" sh -ec 'ip address add 198.51.100.2/24 dev v1; ip link set v1 up'
	call "$2 198.51.100.1" >results
	wait "$server"
}

# bandwidth VERB BYTES
bandwidth() {
	local program="ib_$1_bw -R -F -n 1000 -p PORT"
	between "$program" "$program"
	has_result "$2" 1000 results
}

stream() {
	local program="rstream -p PORT -S 70000 -C 20 -I 5 -T v"
	between "$program" "$program -s"
	grep -E '^custom +68k +20 +5 ' results
}

for verb in send write read; do
	check "ib_${verb}_bw -R" bandwidth $verb 65536
done
check "ib_atomic_bw -R" bandwidth atomic 8
check "rstream" stream
