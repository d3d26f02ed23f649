#!/bin/bash
# rdma-core's own Python suite. pyverbs.expected names the cases that must pass, those that fail
# for want of a feature, and those that race on any iWARP device. All others must skip or pass.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"

suite=/usr/share/doc/rdma-core/tests
expected=$TEST_SRCDIR/tests/device/stock/pyverbs.expected

named() {
	awk -v verdict="$1" '$1 == verdict { print $2 }' "$2"
}

# Its rdma_cm cases always use port 7471.
run_suite() {
	[[ -f $suite/__init__.py ]] || skip "$suite is not installed"
	"${run[@]}" /usr/bin/python3 - "$suite" <"$TEST_SRCDIR/tests/device/stock/pyverbs_runner.py" >verdicts
	cut -d' ' -f1 verdicts | sort | uniq -c
	named fail "$expected" | sort >must_fail
	named race "$expected" | sort >may_fail
	named fail verdicts | sort | comm -23 - may_fail | diff must_fail -
}

has_passed() {
	[[ -f verdicts ]] || skip "the suite has not run"
	grep -xF "pass $1" verdicts
}

check "no case fails but for what we lack" run_suite
while read -r verdict name _; do
	[[ $verdict != pass ]] || check "$name" has_passed "$name"
done <"$expected"
