#!/bin/bash
# tap.sh itself: a failure must count, wherever in a test it happens.
# shellcheck disable=SC2016 # the bodies are for the inner shell
# shellcheck source=tests/support/tap.sh
. "$TEST_SRCDIR/tests/support/tap.sh"

# verdict_is VERDICT BODY: of a script whose only test has that body, and then goes on.
verdict_is() {
	env -u TEST_ONLY bash -c '. "$TEST_SRCDIR/tests/support/tap.sh"
		has_ended() { ! kill -0 "$1" 2>/dev/null; }
		body() { '"$2"'; true; }
		check it body' >"$scratch/tap"
	cat "$scratch/tap"
	grep -qxF "$1" "$scratch/tap"
}

fails() {
	check "this fails: $1" verdict_is "not ok 1 - it" "$1"
}

passes() {
	check "this passes: $1" verdict_is "ok 1 - it" "$1"
}

# bails_out COMMANDS
bails_out() {
	exits_with 1 bash -c '. "$TEST_SRCDIR/tests/support/tap.sh"; '"$1" >"$scratch/tap"
	grep '^Bail out!' "$scratch/tap"
}

fails 'false'
fails 'false | tee /dev/null'
fails 'text=$(false; echo a)'
fails 'local text=$(false)'
fails '[[ -z $(false) ]]'
fails 'diff <(false) /dev/null'
fails '(exit 77)'
fails 'start false; await has_ended $!'
fails 'start sleep 60; await grep -qx sleep /proc/$!/comm; kill -KILL $!; await has_ended $!'
fails 'start sh -c "trap \"exit 1\" TERM; : >$scratch/up; while sleep 0.02; do :; done"; await test -e $scratch/up'
fails 'exits_with 1 true'
fails 'exits_with 1 timeout 0.01 sleep 60'
fails 'lacks a <<<a'
fails 'lacks a "$scratch/missing"'
fails 'echo " 2  999  1.5 " >$scratch/row; has_result 2 1000 $scratch/row'
passes 'echo " 2  1000  1.5 " >$scratch/row; has_result 2 1000 $scratch/row'
passes 'if [[ $(false) ]]; then false; fi'
passes 'start true; wait $!'
passes 'start sleep 60; await grep -qx sleep /proc/$!/comm'
passes 'start false; dismiss $!; exits_with 1 wait $!'
passes 'lacks a <<<b'
check "a skip is reported" verdict_is "ok 1 - it # SKIP why" 'skip why'
check "a script that stops early bails out" bails_out 'exit 1'
check "so does one whose clean-up fails" bails_out 'clean_up() { false; }'
