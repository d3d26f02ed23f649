#!/bin/bash
# rdma-core's own Python suite, in both personalities. pyverbs.expected names the cases that must
# pass, and the two that need not as iWARP. All others must skip or pass.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"

suite=/usr/share/doc/rdma-core/tests
expected=$TEST_SRCDIR/tests/device/stock/pyverbs.expected

named() {
	awk -v verdict="$1" '$1 == verdict { print $2 }' "$2" | sort
}

# Its rdma_cm cases always use port 7471.
run_suite() {
	[[ -f $suite/__init__.py ]] || skip "$suite is not installed"
	IWCM_AS=$1 "${run[@]}" /usr/bin/python3 - "$suite" <"$TEST_SRCDIR/tests/device/stock/pyverbs_runner.py" >"$1"
	cut -d' ' -f1 "$1" | sort | uniq -c
}

as_roce() {
	run_suite roce
	lacks '^fail' roce
	(($(grep -c '^pass' roce) >= 100))
}

as_iwarp() {
	run_suite iwarp
	named fail "$expected" >must_fail
	named race "$expected" >may_fail
	named fail iwarp | comm -23 - may_fail | diff must_fail -
}

# has_passed NAME PERSONALITY...
has_passed() {
	local verdicts
	for verdicts in "${@:2}"; do
		[[ -f $verdicts ]] || skip "the suite has not run"
		grep -xF "pass $1" "$verdicts"
	done
}

check "as RoCE, no case fails and at least 100 pass" as_roce
check "as iWARP, no case fails but those that are named" as_iwarp
while read -r verdict name _; do
	case $verdict in
	pass) check "$name" has_passed "$name" roce iwarp ;;
	fail | race) check "$name, as RoCE" has_passed "$name" roce ;;
	esac
done <"$expected"
