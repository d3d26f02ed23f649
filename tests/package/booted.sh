#!/bin/bash
# The package under a real systemd. This changes the machine, so scripts/check-release boots a
# guest for it. Each test leaves things as the next one needs them.
# shellcheck source=tests/support/tap.sh
. "$TEST_SRCDIR/tests/support/tap.sh"
package=/opt/iwcm.deb
socket=/run/iwcm/iwcmd.sock
config=/etc/iwcmd.conf
uid=$(id -u tester)
wrapper=(setpriv --reuid tester --regid tester --clear-groups
	env HOME=/home/tester XDG_RUNTIME_DIR="/run/user/$uid")
# Not the usual two minutes: in a slow guest an upgrade takes longer. QEMU has the time limit.
run=("${wrapper[@]}" iwcmctl run --)

# traced NAME COMMAND...: a guest is gone by the time that anyone reads of a failure.
traced() {
	check "$1" with_trace "${@:2}"
}

with_trace() {
	exec {BASH_XTRACEFD}>"$scratch/trace"
	trap 'set +x; tail -n 20 "$scratch/trace"; journalctl --no-pager -n 20; stop_jobs' EXIT
	set -x
	"$@"
	trap stop_jobs EXIT
}

property() {
	systemctl show --value --property "$1" "${2-iwcmd.service}"
}

has() {
	[[ $(property "$1" "${@:3}") == "$2" ]]
}

# listed COUNT JQ-CONDITION
listed() {
	iwcmctl list --json | jq -en "input | map(select($2)) | length == $1" >/dev/null
}

logged() {
	[[ $(journalctl --quiet --unit iwcmd.service "$@") ]]
}

rping_pair() {
	pair "rping -s -a 127.0.0.1 -C 100 -V" "rping -c -a 127.0.0.1 -C 100 -V"
}

# An endless rping, whose client prints a line for each round.
start_traffic() {
	"${run[@]}" rping -s -a 127.0.0.1 -p 0 -V &
	await find_port
	"${run[@]}" stdbuf -oL rping -c -a 127.0.0.1 -p "$port" -V -v >"$scratch/rounds" &
	await listed 2 '.state == "TSA"'
}

rounds_exceed() {
	(($(wc -l <"$scratch/rounds") > $1))
}

runs_other_than() {
	has ActiveState active && ! has MainPID "$1"
}

install_opens_the_socket() {
	dpkg --install "$package"
	has ActiveState active iwcmd.socket
	has UnitFileState enabled iwcmd.socket
	has ActiveState inactive
}

client_starts_the_service() {
	await iwcmctl list # a slow guest can take longer over this than one client waits
	rping_pair
	has ActiveState active
	iwcmctl stats --prometheus | grep 'established.* 1$'
}

daemon_is_confined() {
	local process
	process=/proc/$(property MainPID)
	grep -P '^Uid:\t[1-9]' "$process/status"
	grep -P '^CapBnd:\t0+$' "$process/status"
	grep -P '^Seccomp:\t2' "$process/status"
	grep -P '^Max open files +524288' "$process/limits"
	[[ $(readlink "$process/ns/net") != "$(readlink /proc/1/ns/net)" ]]
}

owners_are_known() {
	start_traffic
	listed 3 ".comm == \"rping\" and .uid == $uid"
	[[ $(setpriv --reuid nobody iwcmctl list --json | jq length) == 0 ]]
}

rping_crosses_namespaces() {
	ip netns add peer
	ip link add near type veth peer name far netns peer
	ip address add 198.51.100.1/24 dev near
	ip link set near up
	ip -n peer address add 198.51.100.2/24 dev far
	ip -n peer link set far up
	await listed 0 true
	"${run[@]}" rping -s -a 198.51.100.1 -p 0 -C 100 -V &
	await find_port
	ip netns exec peer "${run[@]}" rping -c -a 198.51.100.1 -p "$port" -C 100 -V
	wait $!
}

# agreed JQ-CONDITION: of a new connection.
agreed() {
	iwcmctl connect "127.0.0.1:$port" --json | jq -se ".[0] | $1"
}

reload_takes_only_a_good_file() {
	local pid
	pid=$(property MainPID)
	start "${wrapper[@]}" iwcmctl listen 127.0.0.1:0
	await find_port
	agreed '.mpa.crc'
	cp "$config" "$scratch/config"
	sed -i 's/^crc = yes/crc = no/' "$config"
	systemctl reload iwcmd.service
	await agreed '.mpa.crc == false'
	sed -i 's/^crc = no/crc = perhaps/' "$config"
	exits_with 1 systemctl reload iwcmd.service
	await logged --priority err --grep "$config.*crc"
	agreed '.mpa.crc == false'
	cp "$scratch/config" "$config"
	systemctl reload iwcmd.service
	has MainPID "$pid"
}

second_daemon_is_refused() {
	local inode
	inode=$(stat -c %i "$socket")
	exits_with 1 timeout 20 iwcmd
	[[ $(stat -c %i "$socket") == "$inode" ]]
}

# survives COMMAND...: it replaces the daemon, under traffic that goes on and is listed again.
survives() {
	local pid opened
	await listed 0 true
	start_traffic
	pid=$(property MainPID)
	opened=$(property InvocationID iwcmd.socket)
	"$@"
	await runs_other_than "$pid"
	has InvocationID "$opened" iwcmd.socket
	await rounds_exceed $(($(wc -l <"$scratch/rounds") + 10))
	await listed 2 '.state == "TSA" and .qp_num > 0'
	await listed 1 '.state == "LISTENING"'
}

watchdog_spares_an_idle_daemon() {
	local pid fed
	pid=$(property MainPID)
	fed=$(property WatchdogTimestampMonotonic)
	await eval "! has WatchdogTimestampMonotonic $fed"
	has MainPID "$pid"
}

hang() {
	kill -STOP "$(property MainPID)"
	await logged --grep 'Watchdog timeout'
}

has_restarted() {
	(($(property NRestarts) >= $1))
}

recovers_from_a_bad_start() {
	local opened
	opened=$(property InvocationID iwcmd.socket)
	cp "$config" "$scratch/config"
	echo 'nonsense' >>"$config"
	exits_with 1 systemctl restart iwcmd.service
	await has_restarted 2
	cp "$scratch/config" "$config"
	await has ActiveState active
	has InvocationID "$opened" iwcmd.socket
	iwcmctl list
}

# install_certificate NAME
install_certificate() {
	install -D -m 644 "$scratch/authority.pem" /etc/iwcm/ca.pem
	install -m 644 "$scratch/$1.pem" /etc/iwcm/node.pem
	install -m 640 -g iwcmd "$scratch/$1.key" /etc/iwcm/node.key
}

peer_is_named() {
	local id
	id=$(iwcmctl connect "127.0.0.1:$port" --json | jq -s '.[0].id') &&
		iwcmctl show "$id" | grep "CN=$1"
}

# As docs/service.md has it.
tls_works_and_is_renewed() {
	"$TEST_SRCDIR/tests/support/certificates.sh" "$scratch"
	useradd --system --user-group --shell /usr/sbin/nologin iwcmd
	install_certificate left
	printf '%s\n' '[tls]' 'ports = all' 'users = tester' 'authority = /etc/iwcm/ca.pem' \
		'certificate = /etc/iwcm/node.pem' 'key = /etc/iwcm/node.key' >>"$config"
	systemctl restart iwcmd.service
	has UID "$(id -u iwcmd)"
	rping_pair
	await listed 0 true
	start "${wrapper[@]}" iwcmctl listen 127.0.0.1:0
	await find_port
	peer_is_named left
	install_certificate right
	systemctl reload iwcmd.service
	await peer_is_named right
}

user_systemctl() {
	"${wrapper[@]}" systemctl --user "$@"
}

user_units_work() {
	systemctl stop iwcmd.socket
	[[ ! -e $socket ]]
	systemctl start "user@$uid.service"
	"${wrapper[@]}" mkdir -p /home/tester/.config/iwcm
	printf '[timeouts]\nidle = 60min\n[log]\nlevel = debug\n' >/home/tester/.config/iwcm/iwcmd.conf
	user_systemctl enable --now iwcmd.socket
	rping_pair
	user_systemctl is-active iwcmd.service
	[[ $(pgrep -x iwcmd) == "$(user_systemctl show --value --property MainPID iwcmd.service)" ]]
	await journalctl --quiet --grep MPAREQ_SENT "_UID=$uid"
	user_systemctl disable --now iwcmd.socket
}

purge_leaves_nothing() {
	systemctl start iwcmd.service
	rm -rf /etc/iwcm # the administrator's own
	dpkg --purge iwcm
	exits_with 1 pgrep -x iwcmd
	[[ ! -e $socket ]]
	[[ -z $(find /etc /usr /var/lib -name 'iwcm*') ]]
}

traced "installing opens the socket, and starts no daemon" install_opens_the_socket
traced "a client starts the service, and rping runs" client_starts_the_service
traced "the daemon has no root, capabilities or network" daemon_is_confined
traced "it knows its clients' names and users" owners_are_known
traced "rping crosses a veth pair" rping_crosses_namespaces
traced "a reload takes a good file, and logs a bad one as an error" reload_takes_only_a_good_file
traced "a daemon started by hand leaves the socket alone" second_daemon_is_refused
traced "the watchdog is fed" watchdog_spares_an_idle_daemon
traced "rping survives kill -9" survives systemctl kill --signal KILL iwcmd.service
traced "rping survives an upgrade" survives dpkg --install "$package"
traced "rping survives a hang, which the watchdog ends" survives hang
traced "it starts by itself once a bad file is mended" recovers_from_a_bad_start
traced "rping runs over TLS, and a reload renews the certificate" tls_works_and_is_renewed
traced "the user units run rping, with the user's settings" user_units_work
traced "purging leaves nothing" purge_leaves_nothing
