#!/bin/bash
# The last release beside this tree: each mix of old and new daemon, server and client. The release
# is built from git for each run.
# shellcheck source=tests/support/tap.sh
. "$TEST_SRCDIR/tests/support/tap.sh"

release=98277bcd8efc8d11cfec3368a08f2faa231482fb
declare -A tree=([old]=$scratch/old [new]=$TEST_STAGE)
cd "$scratch" || exit

obstacle=
[[ -e $TEST_SRCDIR/.git ]] && git -C "$TEST_SRCDIR" cat-file -e "$release" 2>/dev/null ||
	obstacle="commit ${release:0:7} is not here"

build_release() {
	mkdir source
	git -C "$TEST_SRCDIR" archive "$release" | tar -xC source
	cd source
	unset MAKEFLAGS MFLAGS MAKELEVEL # those of make check
	./autogen.sh
	./configure CFLAGS=-O0 --disable-dependency-tracking --bindir="$TEST_BINDIR" \
		--sbindir="$TEST_SBINDIR" --libdir="$TEST_LIBDIR" --includedir="$TEST_INCLUDEDIR"
	make -j "$(nproc)" install DESTDIR="${tree[old]}"
}

with_release() {
	[[ -z $obstacle ]] || skip "$obstacle"
	"$@"
}

# from old|new COMMAND...: with that tree's iwcmctl and iwcmd, and so its device.
from() {
	local -x PATH=${tree[$1]}$TEST_BINDIR:${tree[$1]}$TEST_SBINDIR:$PATH
	[[ $(command -v iwcmctl) == "${tree[$1]}"/* && $(command -v iwcmd) == "${tree[$1]}"/* ]] || return
	"${@:2}"
}

# $daemon names the release of the daemon, $near that of the server, and $far that of the client.
with_daemon() {
	from "$daemon" start_daemon
	"$@"
}

# lists RELEASE JQ-CONDITION
lists() {
	from "$1" iwcmctl list --json | jq -en "input | $2" >/dev/null
}

# Verbs programs.

rping_validates() {
	from "$near" start "${run[@]}" rping -s -a 127.0.0.1 -p 0 -C 20 -V -S 65000
	await find_port
	from "$far" call "rping -c -a 127.0.0.1 -p PORT -C 20 -V -v -S 65000" >pings
	wait $!
	[[ $(grep -c '^ping data: rdma-ping-' pings) == 20 ]]
}

# perftest VERB BYTES
perftest() {
	local program="ib_$1_bw -R -F -n 200 -p PORT"
	from "$near" serve "$program"
	from "$far" call "$program 127.0.0.1" >results
	wait "$server"
	has_result "$2" 200 results
}

each_verb_works() {
	perftest send 65536
	perftest write 65536
	perftest read 65536
	perftest atomic 8
}

expected_transport() {
	case "$daemon $near $far" in
	*" old old" | "new new new") echo shm ;;
	*) echo tcp ;;
	esac
}

# The pair never ends by itself, so that there is time to look.
transport_is_as_expected() {
	local transport
	transport=$(expected_transport)
	from "$near" start "${run[@]}" rping -s -a 127.0.0.1 -p 0 -V
	dismiss $!
	await find_port
	from "$far" start "${run[@]}" rping -c -a 127.0.0.1 -p "$port" -V -v >rounds
	dismiss $!
	await grep -q '^ping data' rounds
	iwcmctl list --json
	lists new "map(select(.state == \"TSA\") | .transport) == [\"$transport\", \"$transport\"]"
}

# Two releases do not find each other by hand, and whichever new part can tell has to say so. A
# server that has only posted receives may never learn of it, as on a card.
explains_the_mix() {
	if [[ $daemon == new ]]; then
		iwcmctl stats --json | jq -e '.reasons.peer_release == 1'
	elif [[ $far == new ]]; then
		grep '^iwcm: .*earlier release' client.log
	else
		grep '^iwcm: .*no_peer_qp' client.log
	fi
}

pingpong_by_hand() {
	local program="iwcmctl run -v -- ibv_rc_pingpong -c -n 100 -p PORT" status=0
	from "$near" serve "$program" >server.log 2>&1
	from "$far" call "$program 127.0.0.1" >client.log 2>&1 || status=$?
	cat server.log client.log
	if [[ $near == "$far" ]] || ((status == 0)); then
		((status == 0))
		wait "$server"
		grep '^100 iters in' server.log
		grep '^100 iters in' client.log
		lacks 'invalid data' server.log client.log
	else
		((status == 1))
		explains_the_mix
		dismiss "$server"
		kill "$server" 2>/dev/null || true
		exits_with "1|$killed_by_sigterm" wait "$server"
	fi
}

# iwcmctl and libiwcm.

# listen OPTION...
listen() {
	from "$near" start iwcmctl listen 127.0.0.1:0 "$@" >heard
	server=$!
	await find_port
}

listen_and_connect_agree() {
	listen --count 1 --private-data welcome
	from "$far" iwcmctl connect "127.0.0.1:$port" --private-data hello >said
	wait "$server"
	grep '^ESTABLISHED .*private data "welcome"' said
	grep '^CONNECT_REQUEST .*private data "hello"' heard
	listen --count 1 --reject --private-data sorry
	exits_with 3 from "$far" iwcmctl connect "127.0.0.1:$port" >said
	wait "$server"
	grep '^REJECTED .*private data "sorry"' said
	exits_with 4 from "$far" iwcmctl connect "127.0.0.1:$port"
}

# build_example RELEASE NAME SOURCE-TREE
build_example() {
	[[ -e $1.$2 ]] || cc "$3/examples/$2.c" -I"${tree[$1]}$TEST_INCLUDEDIR" \
		-L"${tree[$1]}$TEST_LIBDIR" -liwcm -o "$1.$2"
}

# examples_connect [LIBRARY]: each has its own release's libiwcm, unless one is named.
examples_connect() {
	local -A sources=([old]=source [new]=$TEST_SRCDIR)
	build_example "$near" server "${sources[$near]}"
	build_example "$far" client "${sources[$far]}"
	start timeout 60 env LD_LIBRARY_PATH="${tree[${1-$near}]}$TEST_LIBDIR" "./$near.server" 0
	await find_port
	timeout 60 env LD_LIBRARY_PATH="${tree[${1-$far}]}$TEST_LIBDIR" "./$far.client" 127.0.0.1 "$port" >said
	wait $!
	grep 'the server sent 7 bytes' said
}

ctl() {
	from "$far" iwcmctl "$@"
}

# Sets $id to the active end of a connection that lasts, and $client to its owner.
hold_a_connection() {
	listen
	from "$near" start iwcmctl connect "127.0.0.1:$port" --hold 600
	client=$!
	await lists "$far" 'map(.state) | sort == ["LISTENING", "TSA", "TSA"]'
	id=$(ctl list --json | jq -e '.[] | select(.role == "active") | .id')
}

commands_inspect_and_disconnect() {
	from "$far" start iwcmctl monitor >changes
	await grep -q MONITORING changes
	hold_a_connection
	ctl show "$id" | grep '^agreed .*MPA revision 2, CRC on'
	ctl stats | grep -E '^ +established +1 +1$'
	ctl stats --prometheus | grep 'established.* 1$'
	ctl disconnect "$id"
	wait "$client"
	await grep DISCONNECTED changes
}

commands_add_a_fault_and_test() {
	ctl fault add 1 reject
	ctl fault list | grep '^fault 1: reject'
	exits_with 3 from "$near" iwcmctl connect 127.0.0.1:1
	ctl fault clear
	ctl fault list --json | jq -en 'input == []'
	ctl selftest
}

# keys_of RELEASE COMMAND...: the path of each key in its JSON.
keys_of() {
	from "$1" iwcmctl --json "${@:2}" | jq -er 'paths | map(strings) | join(".")' | sort -u
}

keeps_keys() {
	keys_of old "$@" >old.keys
	keys_of new "$@" | comm -13 - old.keys | diff /dev/null -
}

json_keys_are_kept() {
	hold_a_connection
	keeps_keys list
	keeps_keys show "$id"
	keeps_keys stats
}

settings_are_kept() {
	from old iwcmd -c /dev/null --check-config >old.conf
	grep -x '\[timeouts\]' old.conf
	from new iwcmd -c old.conf --check-config >new.conf
	lacks -vxFf new.conf old.conf
}

# try NAME TEST [ARGUMENT]...: in the mix that the loops below have come to.
try() {
	check "$daemon daemon, $near and $far: $1" with_release with_daemon "${@:2}"
}

TEST_ONLY='' TEST_REPEAT=1 check "the release builds" with_release build_release
for daemon in old new; do
	for near in old new; do
		for far in old new; do
			try "rping" rping_validates
			try "perftest -R" each_verb_works
			try "the transport" transport_is_as_expected
			try "ibv_rc_pingpong" pingpong_by_hand
			try "listen and connect" listen_and_connect_agree
			try "the examples" examples_connect
			try "list, show, stats, monitor and disconnect" commands_inspect_and_disconnect
			[[ $near == "$far" ]] || try "fault and selftest" commands_add_a_fault_and_test
		done
	done
	near=old far=old try "the examples on the new libiwcm" examples_connect new
	near=old far=new try "no JSON key is gone" json_keys_are_kept
done
check "the new daemon takes every old setting" with_release settings_are_kept
