# shellcheck shell=bash
# In place of tap.sh, for stock programs as a user runs them: on a copy of the installed tree,
# without privilege, and with no daemon started by hand.
# shellcheck source=tests/support/tap.sh
. "$TEST_SRCDIR/tests/support/tap.sh"

cp -a "$TEST_STAGE" "$scratch/stage" || exit
PATH=$scratch/stage$TEST_BINDIR:$scratch/stage$TEST_SBINDIR:$PATH
export XDG_RUNTIME_DIR=$scratch/home XDG_CONFIG_HOME=$scratch/home
unset IWCM_SOCKET
mkdir -p "$scratch/home/iwcm"
printf '[timeouts]\nidle = 1s\n' >"$scratch/home/iwcm/iwcmd.conf"
[[ -z ${TEST_OVER_TCP+set} ]] || printf '[loopback]\ndata = tcp\n' >>"$scratch/home/iwcm/iwcmd.conf"
chmod -R go-rwx "$scratch/home"
chmod -R a+rX "$scratch/stage"
chmod a+rx "$scratch"
if ((EUID == 0)); then
	chown -R nobody "$scratch/home"
	wrapper=(setpriv --reuid nobody --regid nogroup --clear-groups)
	set_run
fi
cd "$scratch" || exit

clean_up() {
	await test ! -e "$scratch/home/iwcm/iwcmd.sock"
}

# Sets $host to a process that holds a new network namespace. Those of one test can reach each other.
make_host() {
	local options=-n
	[[ ${host-} ]] || options=-rn
	"${wrapper[@]}" unshare $options true || skip "no network namespace can be made"
	start "${wrapper[@]}" unshare $options sh -c 'ip link set lo up && exec sleep 600'
	host=$!
	await grep -qx sleep "/proc/$host/comm"
}

daemon_options=()

# From now on programs run in that namespace, with a daemon of its own, which gets $daemon_options
# and is added to $daemons.
enter_host() {
	outside=${outside-${wrapper[*]}}
	read -ra wrapper <<<"$outside nsenter -t $1 -U -n --preserve-credentials"
	set_run
	export IWCM_SOCKET=$XDG_RUNTIME_DIR/host.$1
	if [[ ! -e $IWCM_SOCKET ]]; then
		start "${wrapper[@]}" iwcmd -c /dev/null -s "$IWCM_SOCKET" ${TEST_OVER_TCP+-oloopback.data=tcp} \
			"${daemon_options[@]}"
		daemons+=($!)
	fi
	await iwcmctl list >/dev/null 2>&1
}

server_address=198.51.100.1

# make_hosts 1|2: sets $server_host, $client_host and $client_address, and enters the server's host.
# Two hosts are joined by a veth pair. One plays both parts, and has both ends of the pair.
make_hosts() {
	make_host
	server_host=$host client_address=$server_address
	enter_host "$server_host"
	(($1 == 1)) || make_host
	client_host=$host
	"${wrapper[@]}" sh -ec "ip link add name v0 type veth peer name v1 netns $client_host
		ip address add $server_address/24 dev v0; ip link set v0 up"
	enter_host "$client_host"
	if (($1 == 2)); then
		client_address=198.51.100.2
		"${wrapper[@]}" ip address add $client_address/24 dev v1
	fi
	"${wrapper[@]}" ip link set v1 up
	await is_running v1
	enter_host "$server_host"
	await is_running v0
}

# The kernel can take a second to notice an interface's carrier.
is_running() {
	[[ $("${wrapper[@]}" ip link show "$1") == *'state UP'* ]]
}

# on_hosts COUNT PERSONALITY COMMAND...
on_hosts() {
	run_as=$2
	make_hosts "$1"
	"${@:3}"
}

# check_on_hosts PERSONALITY NAME COMMAND...: two tests, on one host and between two.
check_on_hosts() {
	check "$2, as $1 on one host" on_hosts 1 "$1" "${@:3}"
	check "$2, as $1 between two hosts" on_hosts 2 "$1" "${@:3}"
}

# between SERVER CLIENT [CONDITION]: like pair_on_port, with each on its host. The client starts once
# the condition holds, by default that the server listens on TCP. What the client prints is also left
# in the file "results".
between() {
	enter_host "$server_host"
	serve "$1" "${@:3}"
	enter_host "$client_host"
	call "$2" | tee results
	wait "$server"
}

# stats_of HOST
stats_of() {
	IWCM_SOCKET=$XDG_RUNTIME_DIR/host.$1 "${wrapper[@]}" iwcmctl stats --json
}

# has_counted HOST KINDS SENT RECEIVED
has_counted() {
	stats_of "$1" | tee stats.json | jq -e --arg kinds "$2" --argjson sent "$3" --argjson received "$4" '
		({by_hand: .by_hand.established, datagrams: .datagrams.established,
		  rdma_cm: (.active.established + .passive.established)} | map_values(select(. > 0)) | keys)
			== ($kinds | split(" ") | sort)
		and .traffic.bytes_sent >= $sent and .traffic.bytes_received >= $received' >/dev/null
}

# A daemon may answer us before it has read the last report of a program that is gone.
await_count() {
	await has_counted "$@" || { cat stats.json && return 1; }
}

# carried KINDS TO-SERVER TO-CLIENT: each daemon has counted at least so many bytes, and connections
# of just those kinds, out of "by_hand datagrams rdma_cm". The amounts can be expressions.
carried() {
	local there=$(($2)) back=$(($3))
	if [[ $server_host == "$client_host" ]]; then
		await_count "$server_host" "$1" $((there + back)) $((there + back))
	else
		await_count "$client_host" "$1" $there $back
		await_count "$server_host" "$1" $back $there
	fi
}
