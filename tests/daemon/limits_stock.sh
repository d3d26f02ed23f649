#!/bin/bash
# Stock programs at a limit, and on a host that has turned IPv6 off.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"

# is_told LIMIT REASON WORDS STATUS: with a server there, the program fails, and one of them says why.
is_told() {
	wrapper=()
	set_run
	start_daemon "limits.$1" log.level=error
	export IWCM_VERBOSE=1
	: >said
	serve "ucmatose -p PORT" &>>said
	dismiss "$server" # it may be the one that meets the limit
	exits_with "$4" call "$3" &>>said
	await grep "^iwcm: .*$2" said
}

ipv6_is_turned_off() {
	make_host
	enter_host "$host"
	"${wrapper[@]}" sh -c 'test ! -d /proc/sys/net/ipv6 || echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6' ||
		skip "IPv6 cannot be turned off"
	"${wrapper[@]}" iwcmctl selftest
	exits_with 1 "${wrapper[@]}" iwcmctl connect '[::1]:1'
	pair "rping -s -C 1" "rping -c -a 127.0.0.1 -C 1"
	pair "rping -s -a ::0 -C 1" "rping -c -a localhost -C 1"
}

check "a connect past limits.ids is explained" is_told ids=1 too_many_ids "rping -c -a 127.0.0.1 -p PORT" 255
check "a listen past limits.ids is explained" is_told ids=1 too_many_ids "rping -s -p 0" 255
check "a QP past limits.leases is explained" is_told leases=1 too_many_leases "ucmatose -s 127.0.0.1 -p PORT" 145
check "a host with IPv6 turned off serves IPv4" ipv6_is_turned_off
