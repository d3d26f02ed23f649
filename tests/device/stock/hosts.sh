#!/bin/bash
# Two hosts: network namespaces on a veth pair, each with a daemon.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"

# bandwidth VERB BYTES
bandwidth() {
	local program="ib_$1_bw -R -F -n 1000 -p PORT"
	make_hosts 2
	between "$program" "$program $server_address"
	has_result "$2" 1000 results
}

stream() {
	local program="rstream -p PORT -S 70000 -C 20 -I 5 -T v"
	make_hosts 2
	between "$program" "$program -s $server_address"
	grep -E '^custom +68k +20 +5 ' results
}

for verb in send write read; do
	check "ib_${verb}_bw -R" bandwidth $verb 65536
done
check "ib_atomic_bw -R" bandwidth atomic 8
check "rstream" stream
