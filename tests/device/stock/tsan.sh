#!/bin/bash
# A program that is built with ThreadSanitizer, on a device that is not.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"

build() {
	[[ -z $TEST_SANITIZER ]] || skip "this device is built with a sanitizer"
	[[ -e threads ]] || cc -g -fsanitize=thread "$TEST_SRCDIR/tests/device/stock/threads.c" \
		-o threads -pthread -lrdmacm -libverbs
	chmod a+rx threads
	run+=(env TSAN_OPTIONS=atexit_sleep_ms=0)
}

a_correct_program_passes() {
	build
	"${run[@]}" ./threads
}

its_own_race_is_found() {
	build
	exits_with 66 "${run[@]}" ./threads race 2>report
	cat report
	grep "Location is global 'unguarded'" report
}

check "ThreadSanitizer finds no race in a correct program" a_correct_program_passes
check "ThreadSanitizer still finds a program's own race" its_own_race_is_found
