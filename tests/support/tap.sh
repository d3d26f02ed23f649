# shellcheck shell=bash
# For the tests that drive stock programs: TAP output, a scratch directory, and waiting.

scratch=$(mktemp -d /tmp/iwcm-test-XXXXXX)
tests_run=0
# What every iwcmctl is run through, such as setpriv.
wrapper=()

stop_jobs() {
	local pid
	for pid in $(jobs -p); do kill "$pid" 2>/dev/null || true; done
	wait
}

finish() {
	if declare -F clean_up >/dev/null; then clean_up; fi
	stop_jobs
	rm -rf "$scratch"
	echo "1..$tests_run"
}
trap finish EXIT

# check NAME COMMAND...: one test, in a subshell that stops at its first failure. It has to pass
# $TEST_REPEAT times in a row, and is left out unless its name matches $TEST_ONLY.
check() {
	local name=$1 status=0 round
	shift
	[[ $name =~ ${TEST_ONLY-} ]] || return 0
	for ((round = 0; round < ${TEST_REPEAT:-1} && status == 0; round++)); do
		(
			set -e
			trap stop_jobs EXIT
			"$@"
		) >"$scratch/output" 2>&1
		status=$?
	done
	tests_run=$((tests_run + 1))
	if ((status == 0)); then
		echo "ok $tests_run - $name"
	elif ((status == 77)); then
		echo "ok $tests_run - $name # SKIP $(tail -n 1 "$scratch/output")"
	else
		echo "not ok $tests_run - $name"
		echo "# exit status $status in round $round"
		sed 's/^/# /' "$scratch/output"
	fi
}

skip() {
	echo "$1"
	exit 77
}

# Runs a command until it succeeds, for at most a minute.
await() {
	local deadline=$((SECONDS + 60))
	until "$@"; do
		((SECONDS < deadline)) || { echo "gave up waiting for: $*" && return 1; }
		sleep 0.02
	done
}

# start_daemon [SECTION.KEY=VALUE]...
start_daemon() {
	export IWCM_SOCKET=$scratch/socket.$BASHPID
	iwcmd -c /dev/null -s "$IWCM_SOCKET" ${TEST_OVER_TCP+-oloopback.data=tcp} "${@/#/-o}" &
	await iwcmctl list >/dev/null 2>&1
}

# A sanitizer's runtime has to be preloaded first.
sanitized=(env LD_PRELOAD="${TEST_SANITIZER-}" ASAN_OPTIONS=detect_leaks=0)

# The words that run a stock program on the device.
set_run() {
	run=("${wrapper[@]}" timeout --verbose "${TEST_TIMEOUT:-120}" "${sanitized[@]}" iwcmctl run --)
}
set_run

# Sets $port once the daemon has a listener.
find_port() {
	port=$("${wrapper[@]}" iwcmctl list --json 2>/dev/null |
		jq -r '.[] | select(.state == "LISTENING") | .local | sub(".*:"; "")')
	[[ $port ]]
}

# pair SERVER CLIENT: both must exit with 0. Each is a string of words that "-p PORT" is added to.
pair() {
	local words
	read -ra words <<<"$1"
	"${run[@]}" "${words[@]}" -p 0 &
	server=$!
	await find_port
	call "$2 -p PORT"
	wait "$server"
}

need_ipv6() {
	grep -qs '^0\{31\}1 ' /proc/net/if_inet6 || skip "no IPv6 loopback"
}

# Sets $port to one that is free, and below those that the kernel hands out.
pick_port() {
	port=$((10000 + RANDOM % 20000))
	[[ -z $("${wrapper[@]}" ss -Htan "sport = :$port") ]] || pick_port
}

is_listening() {
	[[ $("${wrapper[@]}" ss -Hltn "sport = :$port") ]]
}

# serve WORDS: starts a server that cannot take port 0, with PORT in its words replaced. Sets $server.
serve() {
	local words
	pick_port
	read -ra words <<<"${1//PORT/$port}"
	"${run[@]}" "${words[@]}" &
	server=$!
	await is_listening
}

call() {
	local words
	read -ra words <<<"${1//PORT/$port}"
	"${run[@]}" "${words[@]}"
}

# pair_on_port SERVER CLIENT: like pair, for such a server.
pair_on_port() {
	serve "$1"
	call "$2"
	wait "$server"
}
