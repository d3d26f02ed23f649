# shellcheck shell=bash
# For the tests that drive stock programs: TAP output, a scratch directory, and waiting.

set -o pipefail
shopt -s inherit_errexit

scratch=$(mktemp -d /tmp/iwcm-test-XXXXXX) || exit
tests_run=0
# What every iwcmctl is run through, such as setpriv.
wrapper=()
# The processes of start(), the newest first.
started=()
killed_by_sigterm=143

# Fails the test, even from a subshell whose status nobody looks at.
record_failure() {
	echo "$*" >>"$scratch/failures"
}

# start COMMAND...: runs it in the background, and sets $!. It has to exit with 0, or last until the
# test's end stops it. Use a plain & only where the way that a program ends does not matter.
start() {
	"$@" &
	started=("$!" "${started[@]}")
}

# dismiss PID: the test has its own idea of how this process of start() should end.
dismiss() {
	local i
	for i in "${!started[@]}"; do
		[[ ${started[i]} != "$1" ]] || unset 'started[i]'
	done
}

# stop PID: a crash, or a sanitizer's finding at the exit, fails the test.
stop() {
	local status=0
	if grep -qx "$1" <<<"$(jobs -pr)"; then kill "$1" 2>/dev/null || true; fi
	wait "$1" || status=$?
	dismiss "$1"
	((status == 0 || status == killed_by_sigterm)) ||
		record_failure "background process $1 ended with status $status"
}

stop_jobs() {
	local pid
	for pid in "${started[@]}"; do stop "$pid"; done
	for pid in $(jobs -pr); do kill "$pid" 2>/dev/null || true; done
	wait
}

finish() {
	local status=$?
	if declare -F clean_up >/dev/null; then clean_up || status=$?; fi
	stop_jobs
	rm -rf "$scratch"
	((status == 0)) || echo "Bail out! The script or its clean-up ended with status $status"
	echo "1..$tests_run"
	exit "$status"
}
trap finish EXIT

# set -e alone overlooks a failure in $(...) among a command's words, and in <(...). The ERR trap
# sees those. Both are off in a condition, so a function that is used as one must join its steps
# with &&. Neither minds "! COMMAND": use lacks() or exits_with().
run_once() (
	set -eE
	trap 'record_failure "${BASH_SOURCE[0]##*/}:$LINENO: status $? from: $BASH_COMMAND"' ERR
	trap stop_jobs EXIT
	"$@"
)

# check NAME COMMAND...: one test, in a subshell that stops at its first failure. It has to pass
# $TEST_REPEAT times in a row, and is left out unless its name matches $TEST_ONLY.
check() {
	local name=$1 status=0 round
	shift
	[[ $name =~ ${TEST_ONLY-} ]] || return 0
	rm -f "$scratch/failures" "$scratch/skipped" "$scratch/notes"
	for ((round = 0; round < ${TEST_REPEAT:-1}; round++)); do
		run_once "$@" >"$scratch/output" 2>&1
		status=$?
		((status == 0)) || record_failure "exit status $status in round $round"
		[[ ! -e $scratch/failures && ! -e $scratch/skipped ]] || break
	done
	tests_run=$((tests_run + 1))
	if [[ -e $scratch/failures ]]; then
		echo "not ok $tests_run - $name"
		sed 's/^/# /' "$scratch/failures" "$scratch/output"
	elif [[ -e $scratch/skipped ]]; then
		echo "ok $tests_run - $name # SKIP $(<"$scratch/skipped")"
	else
		echo "ok $tests_run - $name"
	fi
	[[ ! -e $scratch/notes ]] || cat "$scratch/notes"
}

skip() {
	echo "$1" >"$scratch/skipped"
	exit 0
}

# exits_with STATUS[|STATUS]... COMMAND...: so that a crash or a time-out does not pass for a refusal.
exits_with() {
	local status=0
	"${@:2}" || status=$?
	[[ $status =~ ^($1)$ ]] ||
		{ record_failure "status $status, not $1, from: ${*:2}" && return 1; }
}

# lacks GREP-ARGUMENT...: the file can be read, and no line matches.
lacks() {
	exits_with 1 grep "$@"
}

# Runs a command until it succeeds, for at most a minute, or $TEST_TIMEOUT seconds.
await() {
	local deadline=$((SECONDS + ${TEST_TIMEOUT:-60}))
	until "$@"; do
		((SECONDS < deadline)) || { echo "gave up waiting for: $*" && return 1; }
		sleep 0.02
	done
}

# start_daemon [SECTION.KEY=VALUE]...
start_daemon() {
	export IWCM_SOCKET=$scratch/socket.$BASHPID
	start iwcmd -c /dev/null -s "$IWCM_SOCKET" ${TEST_OVER_TCP+-oloopback.data=tcp} "${@/#/-o}"
	await iwcmctl list >/dev/null 2>&1
}

# A sanitizer's runtime has to be preloaded first.
sanitized=(env LD_PRELOAD="${TEST_SANITIZER-}" ASAN_OPTIONS=detect_leaks=0)

# The words that run a stock program on the device, in the personality $run_as if that is set.
set_run() {
	run=("${wrapper[@]}" timeout --verbose -k 10 "${TEST_TIMEOUT:-120}" "${sanitized[@]}"
		iwcmctl run ${run_as:+--as "$run_as"} --)
}
set_run

# need PROGRAM...
need() {
	local program
	for program; do command -v "$program" >/dev/null || skip "$program is missing"; done
}

too_slow_for_a_sanitizer() {
	[[ -z ${TEST_SANITIZER-} ]] || skip "it takes too long to repeat with a sanitizer"
}

# note TEXT: a TAP comment, which is shown even if the test passes.
note() {
	echo "# $*" >>"$scratch/notes"
}

# Sets $port once the daemon has a listener.
find_port() {
	port=$("${wrapper[@]}" iwcmctl list --json 2>/dev/null |
		jq -r '.[] | select(.state == "LISTENING") | .local | sub(".*:"; "")') && [[ $port ]]
}

# pair SERVER CLIENT: both must exit with 0. Each is a string of words that "-p PORT" is added to.
pair() {
	local words
	read -ra words <<<"$1"
	start "${run[@]}" "${words[@]}" -p 0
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

# serve WORDS [CONDITION]: starts a server that cannot take port 0, with PORT in its words replaced,
# and waits until it listens. Sets $server.
serve() {
	local words
	pick_port
	read -ra words <<<"${1//PORT/$port}"
	start "${run[@]}" "${words[@]}"
	server=$!
	await "${2-is_listening}"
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

# has_result BYTES ITERATIONS FILE: perftest printed its one row of figures, for just so much work.
has_result() {
	cat "$3"
	[[ $(awk '/^ *[0-9]+ +[0-9]+ +[0-9.]+ / { print $1, $2 }' "$3") == "$1 $2" ]]
}
