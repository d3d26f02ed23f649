#!/bin/bash
# Stock programs, under a daemon that is killed and comes back.
# shellcheck source=tests/support/tap.sh
. "$TEST_SRCDIR/tests/support/tap.sh"

# All that must be the same afterwards.
listing() {
	iwcmctl list --json 2>/dev/null |
		jq -c 'map({state, role, local, remote, pid, comm, qp_num, mpa, paired: (.partner != null)}) | sort'
}

has_connected_ids() {
	[[ $(listing | jq 'map(select(.state == "TSA" and .qp_num and .paired)) | length') == "$1" ]]
}

lists() {
	[[ $(listing) == "$1" ]]
}

pings() {
	wc -l <"$scratch/pings"
}

has_pinged() {
	(($(pings) >= $1))
}

start_rping() {
	"${run[@]}" rping -s -a 127.0.0.1 -p 0 -V &
	server_pid=$!
	await find_port
	"${run[@]}" rping -c -a 127.0.0.1 -p "$port" -V -v >"$scratch/pings" &
	client_pid=$!
	await has_connected_ids 2
}

# end_daemon PID SIGNAL STATUS
end_daemon() {
	dismiss "$1"
	kill "-$2" "$1"
	exits_with "$3" wait "$1"
}

# rping_across SIGNAL STATUS
rping_across() {
	local daemon before
	start_daemon log.level=info
	daemon=$!
	start_rping
	before=$(listing)
	end_daemon "$daemon" "$1" "$2"
	await has_pinged $(($(pings) + 1000))
	start_daemon log.level=info
	await lists "$before"
	await has_pinged $(($(pings) + 1000))
	# The new daemon is in charge: it tells the server of the client's death.
	kill "$client_pid"
	exits_with '0|255' wait "$server_pid" # rping fails if it was in the middle of a round
	await lists '[]'
}

a_listener_serves_a_peer_that_came_meanwhile() {
	local daemon near
	start_daemon log.level=info
	daemon=$! near=$IWCM_SOCKET
	"${run[@]}" rping -s -a 127.0.0.1 -p 0 -C 10 -V &
	server_pid=$!
	await find_port
	end_daemon "$daemon" KILL 137
	(
		started=() # those are the parent's
		start_daemon log.level=info
		trap stop_jobs EXIT
		"${run[@]}" rping -c -a 127.0.0.1 -p "$port" -C 10 -V
	) &
	client_pid=$!
	await eval "ss -Htn state established 'sport = $port' | grep -q '^24 '"
	start iwcmd -c /dev/null -s "$near"
	wait "$client_pid"
	wait "$server_pid"
}

the_users_own_daemon_is_started_again() {
	local before
	[[ ! -e /run/iwcm/iwcmd.sock ]] || skip "a system daemon is in the way"
	unset IWCM_SOCKET
	export XDG_RUNTIME_DIR=$scratch XDG_CONFIG_HOME=$scratch
	rm -rf "$scratch/iwcm"
	mkdir -m 700 "$scratch/iwcm"
	printf '[timeouts]\nidle = 500ms\n' >"$scratch/iwcm/iwcmd.conf"
	start_rping
	before=$(listing)
	kill -KILL "$(sed -n 's/.*pid \([0-9]*\), listening.*/\1/p' "$scratch/iwcm/iwcmd.sock.log")"
	await lists "$before"
	await has_pinged $(($(pings) + 1000))
	stop_jobs
	await test ! -e "$scratch/iwcm/iwcmd.sock"
}

check "rping goes on across kill -9, and is listed as before" rping_across KILL 137
check "rping goes on across SIGTERM, and is listed as before" rping_across TERM 0
check "rping's listener serves a peer that came meanwhile" a_listener_serves_a_peer_that_came_meanwhile
check "the user's own daemon is started again" the_users_own_daemon_is_started_again
