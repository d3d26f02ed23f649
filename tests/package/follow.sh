#!/bin/bash
# follow.sh STEPS LOG PID SOCKET: types a page's commands into this shell, as its reader would, and
# looks for the output that the page shows. documents.sh has written the steps. PID is a process on
# the second host, and SOCKET that host's daemon. The page shares our variables, hence the prefix.
follow_steps=$1 follow_log=$2 follow_second=$3 follow_socket=$4
follow_status=0
set --
exec {follow_report}>&1 >>"$follow_log" 2>&1 </dev/null

follow_fail() {
	trap - EXIT
	echo "line $((10#${follow_line##*/})): $*" >&"$follow_report"
	exit 1
}

# Turns the lines that a page shows into regular expressions.
follow_patterns() {
	sed -E 's/\.\.\./\x01/g
		s/\b[0-9]{2}:[0-9]{2}:[0-9.]+|\b0x[0-9a-f]+|\b[0-9a-f]{16}\b|[0-9]+\.[0-9]{4,}/\x02/g
		s/\b[0-9.]+ (us|ms|s)\b/\x02 \1/g; s/\bid [0-9]+/id \x02/g; s/\b[1-9][0-9]{3,}/\x03/g
		s/[][\\.*+?(){}|^$]/\\&/g; s/^\s+|\s+$//g; s/\s+/\\s+/g
		s/\x01/.*/g; s/\x03/[1-9][0-9]*/g; s/\x02/[0-9][0-9a-fx:.]*/g; s/.*/^\\s*&\\s*$/' "$1"
}

# follow_await SHOWN OFFSET: a line may come late, from a program in the background.
follow_await() {
	local shown pattern patterns deadline=$((SECONDS + ${FOLLOW_PATIENCE:-20}))
	patterns=$(follow_patterns "$1")
	while read -r shown && read -r pattern <&3; do
		until grep -aqE -- "$pattern" <(tail -c "+$(($2 + 1))" "$follow_log"); do
			((SECONDS < deadline)) || follow_fail "nothing printed: $shown"
			sleep 0.02
		done
	done <"$1" 3<<<"$patterns"
}

# So that "echo $?" works.
follow_restore_status() {
	return "$follow_status"
}

# A failure that the page shows is meant. A crash or a missing program never is.
follow_judge() {
	if [[ -s $follow_line.shown ]]; then
		((follow_status < 126 || follow_status > 192)) || follow_fail "exit status $follow_status"
		follow_await "$follow_line.shown" "$follow_offset"
	else
		((follow_status == 0)) || follow_fail "exit status $follow_status"
	fi
}

trap 'follow_fail "the shell ended with status $?"' EXIT
for follow_step in "$follow_steps"/*.run-*; do
	follow_line=${follow_step%.*}
	follow_command=$(<"$follow_step")
	echo "\$ $follow_command"
	follow_offset=$(stat -c %s "$follow_log")
	case $follow_step in
	*.run-script)
		set -e -o pipefail
		eval "$follow_command"
		set +e +o pipefail
		;;
	*.run-one)
		follow_restore_status
		eval "$follow_command"
		;;
	*.run-two)
		IWCM_SOCKET=$follow_socket nsenter -t "$follow_second" -n bash -c "$follow_command"
		;;
	esac
	follow_status=$?
	follow_judge
done
trap - EXIT
