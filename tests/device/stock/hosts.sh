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

# on HOST COMMAND...
on() {
	enter_host "$1"
	"${wrapper[@]}" "${@:2}"
}

# shows HOST JQ-CONDITION: of its one connection that has moved over a megabyte.
shows() {
	local id
	for id in $(on "$1" iwcmctl list --json --state tsa | jq '.[].id'); do
		on "$1" iwcmctl show "$id" --json | jq -e "select(.tcp.bytes_sent + .tcp.bytes_received > 1e6) | $2" >/dev/null && return
	done
	return 1
}

# perftest's own socket is on the second link, so that only the device has to cope. The Writes have CRCs.
first_path_is_lost() {
	local program="ib_write_bw -F -D 6 -p PORT" host client
	[[ -e /proc/sys/net/mptcp/enabled ]] || skip "the kernel has no MPTCP"
	daemon_options=(-o tcp.multipath=yes)
	make_hosts 2
	on "$server_host" sh -ec "ip link add name w0 type veth peer name w1 netns $client_host
		ip address add 203.0.113.1/24 dev w0; ip link set w0 up
		ip mptcp limits set subflow 2 add_addr_accepted 2; ip mptcp endpoint add 203.0.113.1 signal"
	on "$client_host" sh -ec "ip address add 203.0.113.2/24 dev w1; ip link set w1 up
		ip mptcp limits set subflow 2 add_addr_accepted 2; ip mptcp endpoint add 203.0.113.2 signal"
	await is_running w1
	enter_host "$server_host"
	serve "$program -x 0"
	enter_host "$client_host"
	call "$program -x 0 203.0.113.1" >results &
	client=$!
	for host in "$server_host" "$client_host"; do
		await shows "$host" '[.paths[].state] == ["working", "working"]'
	done
	on "$server_host" ip link set v0 down
	wait "$client"
	wait "$server"
	grep -E '^ *65536 +[1-9][0-9]* ' results
	for host in "$server_host" "$client_host"; do
		stats_of "$host" | jq -e '.path_migrations == 1 and .by_hand.established == 1'
	done
}

for verb in send write read; do
	check "ib_${verb}_bw -R" bandwidth $verb 65536
done
check "ib_atomic_bw -R" bandwidth atomic 8
check "rstream" stream
check "ib_write_bw runs through the loss of its first path" first_path_is_lost
