#!/bin/bash
# The tools of iwcmctl run, on programs that we did not write; and the example that uses them.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"
work=$XDG_RUNTIME_DIR

# both OPTIONS SERVER CLIENT: under one iwcmctl run. What they say is left in the file "said".
both() {
	local options status=0
	read -ra options <<<"$1"
	pick_port
	"${run[@]:0:${#run[@]}-1}" --private "${options[@]}" -- bash -ec \
		"${2//PORT/$port} & iwcmctl wait --port $port; ${3//PORT/$port}; wait \$!" &>said || status=$?
	cat said
	return $status
}

rping=("rping -s -a 127.0.0.1 -p PORT -C 10 -V -S 60000" "rping -c -a 127.0.0.1 -p PORT -C 10 -V -S 60000")
ucmatose=("ucmatose -p PORT" "ucmatose -s 127.0.0.1 -p PORT")

# is_correct PERSONALITY SERVER CLIENT [KNOWN-FINDING]
is_correct() {
	echo "${4-}" >"$work/known"
	chmod a+r "$work/known"
	both "--as $1 --suppress $work/known --strict" "$2" "$3"
	grep -x 'iwcm: --check has found 0 errors' said
}

ucmatose_sends_first() {
	exits_with 6 both --check "${ucmatose[@]}"
	[[ $(grep -c 'error responder_first: .* called from /usr/bin/ucmatose+0x' said) == 1 ]]
	grep -x 'iwcm: --check has found 1 error' said
	grep -x 'iwcm: *1 x responder_first at /usr/bin/ucmatose+0x[0-9a-f]*' said
	exits_with 6 both "--check --json" "${ucmatose[@]}"
	grep '"CHECK"' said | jq -e '.findings[0] | .mistake == "responder_first" and .count == 1'
}

# The daemon starts on demand here, and outlives the program.
a_shared_daemon_is_not_waited_for() {
	"${run[@]:0:${#run[@]}-1}" --check -- ibv_devices 2>said
	lacks 'left processes behind' said
}

its_own_failure_comes_first() {
	exits_with 9 both --check "${ucmatose[0]}" "${ucmatose[1]}; wait; exit 9"
}

it_can_be_suppressed() {
	printf '\xef\xbb\xbf# known\r\n\r\n\tresponder_first \xc2\xa0 bin/ucmatose  # why\r\n' >"$work/known"
	chmod a+r "$work/known"
	both "--suppress $work/known" "${ucmatose[@]}"
	printf 'small_cq\nresponder-first\n' >"$work/known"
	exits_with 2 both "--suppress $work/known" true true
	grep -F 'known:2: there is no mistake "responder-first"' said
}

# Nothing else proves that the offset is the one that addr2line wants.
the_place_leads_to_the_line() {
	local place
	sed 's/if (rdma_connect(id, NULL) == 0) {/beat(id); &/' "$TEST_SRCDIR/examples/heartbeat.c" >eager.c
	cc -g -O0 eager.c -o eager -lrdmacm -libverbs
	chmod a+rx eager
	exits_with 6 both --check "iwcmctl listen 127.0.0.1:PORT --count 1" "./eager 127.0.0.1 PORT"
	place=$(sed -n 's/.*error early_post: .* called from //p' said)
	[[ $(addr2line -f -e "${place%+*}" "${place##*+}") == ibv_post_send* ]]
}

# expect_count PATTERN NUMBER
expect_count() {
	echo "$1: $(grep -c "$1" decoded), expected $2"
	[[ $(grep -c "$1" decoded) == "$2" ]]
}

# captures_rping OPTIONS RTRS [GREETINGS]: once, though both ends write to the file.
captures_rping() {
	need tshark
	both "$1 --capture $work/rping.pcapng" "${rping[@]}"
	tshark -r "$work/rping.pcapng" --disable-protocol rpcordma -o tcp.try_heuristic_first:TRUE \
		-O iwarp_mpa,iwarp_ddp_rdmap >decoded
	expect_count 'Request frame header' 1
	expect_count 'OpCode: Send' 40
	expect_count 'OpCode: Read Request' $((10 + $2))
	expect_count 'RDMA Read Message Size: 60000 bytes' 10
	expect_count 'Last flag: True' $((70 + 2 * $2 + ${3-0}))
	lacks 'Malformed\|TCP Retransmission' decoded
	grep -aq 'rdma-ping-9' "$work/rping.pcapng"
}

captures_inside_tls() {
	grep -q 'define HAVE_OPENSSL' "$OLDPWD/config.h" || skip "built without OpenSSL"
	"${wrapper[@]}" bash -s "$work" <"$TEST_SRCDIR/tests/support/certificates.sh"
	captures_rping "-o tls.ports=10000-30000 -o tls.authority=$work/authority.pem \
		-o tls.certificate=$work/left.pem -o tls.key=$work/left.key" 1 1
}

a_fault_is_summed_up() {
	exits_with 1 both -v "ibv_rc_pingpong -p PORT" \
		"iwcmctl fault add any completion --status rem_op_err --skip 7 --count 1; ibv_rc_pingpong -p PORT 127.0.0.1"
	grep -E 'Failed status remote operation error' said
	grep -E 'iwcm: +1 x ibv_rc_pingpong .*a fault was injected' said
}

locked_memory_can_be_allowed() {
	local pingpong="ibv_rc_pingpong -n 1 -s 100000 -p PORT"
	exits_with 1 "${run[@]:0:${#run[@]}-1}" -v --memlock 64 -- ibv_rc_pingpong -s 100000 2>said
	grep 'more than the 64 KiB' said
	ulimit -l 64
	both "--memlock unlimited" "$pingpong" "$pingpong 127.0.0.1"
}

the_example_tests_a_client() {
	local private=("${run[@]:0:${#run[@]}-1}" --private --)
	cp "$TEST_SRCDIR/examples/reconnect.sh" .
	(($(wc -l <reconnect.sh) < 20))
	cc "$TEST_SRCDIR/examples/heartbeat.c" -o heartbeat -lrdmacm -libverbs
	sed 's/MAX_TRIES = 3/MAX_TRIES = 1/' "$TEST_SRCDIR/examples/heartbeat.c" |
		cc -xc - -o quitter -lrdmacm -libverbs
	chmod a+rx reconnect.sh heartbeat quitter
	pick_port
	"${private[@]}" ./reconnect.sh ./heartbeat 127.0.0.1 "$port" >said
	[[ $(grep -c '5 heartbeats in 2 tries' said) == 4 ]]
	exits_with 1 "${private[@]}" ./reconnect.sh ./quitter 127.0.0.1 "$port"
}

for as in iwarp roce; do
	check "--check and --strict pass rping, as $as" is_correct $as "${rping[@]}"
	# The server of an rsocket sends its first credits without waiting, and at times wins that race.
	check "and rstream" is_correct $as "rstream -p PORT -S 70000 -C 5 -I 2 -T v" \
		"rstream -p PORT -S 70000 -C 5 -I 2 -T v -s 127.0.0.1" "responder_first rstream"
done
for program in ibv_{rc,uc,ud,srq}_pingpong\ -g\ 0 ib_{send_bw,write_lat,read_bw}; do
	check "and $program" is_correct roce "$program -n 200 -p PORT" "$program -n 200 -p PORT 127.0.0.1"
done
check "--check finds that ucmatose sends first, and exits with 6" ucmatose_sends_first
check "--check does not wait for the daemon" a_shared_daemon_is_not_waited_for
check "but the program's own failure comes first" its_own_failure_comes_first
check "a file of suppressions, as people type it" it_can_be_suppressed
check "addr2line finds the place of a call" the_place_leads_to_the_line
check "--memlock takes the place of ulimit -l" locked_memory_can_be_allowed
check "--capture of shared memory" captures_rping "" 0
check "--capture as RoCE" captures_rping "--as roce" 0
check "--capture of TCP" captures_rping "-o loopback.data=tcp" 1
check "--capture inside TLS" captures_inside_tls
check "a fault in a stock program, and its summary" a_fault_is_summed_up
check "examples/reconnect.sh passes a client that reconnects, and fails one that does not" the_example_tests_a_client
