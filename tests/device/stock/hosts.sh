#!/bin/bash
# Two hosts: network namespaces on a veth pair, each with a daemon.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"

# between SERVER CLIENT RESULT: the client's output must match RESULT.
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
	call "$2 198.51.100.1" | tee results
	wait "$server"
	grep -E "$3" results
}

for verb in send write read atomic; do
	program="ib_${verb}_bw -R -F -p PORT"
	check "ib_${verb}_bw -R" between "$program" "$program" '^ *[0-9]+ +[0-9]+000 +[0-9.]+ '
done
program="rstream -p PORT -S 70000 -C 20 -I 5 -T v"
check "rstream" between "$program" "$program -s" '^custom '
