#!/bin/bash
# systemd's own tools judge the installed units. booted.sh runs them.
# shellcheck source=tests/support/tap.sh
. "$TEST_SRCDIR/tests/support/tap.sh"

need_units() {
	grep -q '^#define HAVE_SYSTEMD' "$TEST_STAGE/../config.h" || skip "built without libsystemd"
}

need_systemd() {
	need_units
	command -v systemd-analyze >/dev/null || skip "no systemd-analyze"
}

# verify DIRECTORY [OPTION]...: the copy looks for the daemon under the stage, where it is.
verify() {
	local copy=$scratch/units.$BASHPID complaints
	need_systemd
	cp -r "$TEST_STAGE$1" "$copy"
	sed -i "s|^\(Exec[A-Za-z]*=\)/|\1$TEST_STAGE/|" "$copy/iwcmd.service"
	# It exits with 0 even after a setting that it ignored.
	complaints=$(MANPATH=$TEST_STAGE$TEST_MANDIR XDG_RUNTIME_DIR=$scratch \
		systemd-analyze "${@:2}" verify "$copy"/* 2>&1) || complaints+=" (status $?)"
	echo "$complaints"
	[[ -z $complaints ]]
}

exposure_is_low() {
	need_systemd
	systemd-analyze security --offline=true --threshold=15 \
		"$TEST_STAGE$TEST_SYSTEMUNITDIR/iwcmd.service"
}

socket_is_the_default() {
	local path
	need_units
	path=$(sed -n 's/^ListenSequentialPacket=//p' "$TEST_STAGE$TEST_SYSTEMUNITDIR/iwcmd.socket")
	grep -F "IWCM_SYSTEM_SOCKET \"$path\"" "$TEST_STAGE$TEST_INCLUDEDIR"/iwcm/*.h
}

check "the system units verify" verify "$TEST_SYSTEMUNITDIR"
check "the user units verify" verify "$TEST_USERUNITDIR" --user
check "the service's exposure is 1.5 or lower" exposure_is_low
check "the socket is where clients look" socket_is_the_default
