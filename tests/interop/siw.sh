#!/bin/bash
# Against Linux's own iWARP driver, in a QEMU guest. Each program runs with us as client and as server.
# shellcheck source=tests/support/tap.sh
. "$TEST_SRCDIR/tests/support/tap.sh"

peer=$TEST_SRCDIR/tests/interop/siw-peer
reject=$PWD/tests/interop/reject
us=198.51.100.1
siw=198.51.100.2
export SIW_PEER_NAME=iwcm-siw-$$ SIW_PEER_TTL=900
# Our clients are in the guest's network. The daemon is not, and works on their sockets all the same.
wrapper=("$peer" host)
set_run

obstacle=
((EUID == 0)) || obstacle="the siw guest needs root"
[[ $(uname -m) == x86_64 ]] || obstacle="the siw guest needs x86-64"

clean_up() {
	[[ $obstacle ]] || "$peer" down
}

boot() {
	[[ -z $obstacle ]] || skip "$obstacle"
	"$peer" up
}

# in_mode MODE TEST [ARG]...
in_mode() {
	local words
	[[ -z $obstacle ]] || skip "$obstacle"
	read -ra words <<<"${1#default}"
	"$peer" mode "${words[@]}"
	# An emulated processor may take long to read our Reply, and siw fails if more has come by then.
	start_daemon data.first_send_wait=2s timeouts.request=30s timeouts.reply=30s
	port=$((20000 + tests_run))
	"${@:2}"
}

guest() {
	"$peer" guest timeout 120 "$@"
}

siw_listens() {
	[[ $(guest ss -Hltn "sport = :$port") ]]
}

# Each takes the server's and the client's words. The client's end with its option for the address.
we_connect() {
	local server client pid
	read -ra server <<<"$1"
	read -ra client <<<"$2"
	"${in_guest-guest}" "${server[@]}" -p "$port" &
	pid=$!
	await siw_listens
	"${run[@]}" "${client[@]}" "$siw" -p "$port"
	wait "$pid"
}

we_listen() {
	local server client pid
	read -ra server <<<"$1"
	read -ra client <<<"$2"
	"${run[@]}" "${server[@]}" -p "$port" &
	pid=$!
	await find_port
	"${in_guest-guest}" "${client[@]}" "$us" -p "$port"
	wait "$pid"
}

rping_test() {
	"$1" "rping -s -C 20 -V -S $2" "rping -c -C 20 -V -v -S $2 -a" >"$scratch/pings"
	[[ $(grep -c '^ping data: rdma-ping-' "$scratch/pings") == 20 ]]
}

ucmatose_test() {
	"$1" "ucmatose -C 20" "ucmatose -C 20 -s"
}

# siw can fail its last Send, which has arrived, if our FIN comes before it has completed that: it
# looks for a close after sending a message's last segment, and then gives IBV_WC_LOC_QP_OP_ERR.
# perftest prints that behind its figures, on the same line.
forgiving_guest() {
	local status=0
	"$peer" guest timeout 120 "$@" >"$scratch/guest" || status=$?
	cat "$scratch/guest"
	((status == 0)) ||
		{ ((status == 1)) && grep -q ' Bad wc status 2$' "$scratch/guest" &&
			grep -q '^Failed to close connection between server and client' "$scratch/guest"; }
}

# perftest_test ROLE VERB [BYTES ITERATIONS]
perftest_test() {
	local program="ib_$2_bw -R -F -n ${4-200} -s ${3-8192}" in_guest=forgiving_guest
	"$1" "$program" "$program" | tee "$scratch/rates"
	[[ $(grep -cE "^ *${3-8192} +${4-200} +[0-9.]+ " "$scratch/rates") == 2 ]]
}

# The server speaks last, and siw drops what TCP has yet to send when it closes. So its bursts are short.
rstream_test() {
	local program="rstream -S 30000 -C 10 -I 2 -T v"
	[[ $1 == we_listen ]] || program="rstream -S 1000 -C 1 -I 200 -T v"
	"$1" "$program" "$program -s" | tee "$scratch/rates"
	[[ $(grep -c '^custom ' "$scratch/rates") == 2 ]]
}

# That kernel has an rdma_cm device, which librdmacm must not find while it runs on ours.
# And since it has an iWARP device, the port mapper's port is left to iwpmd.
we_run_beside_the_kernel_s_rdma() {
	local share
	share=$("$peer" share)
	cp -a "$TEST_STAGE" "$share/stage"
	guest env XDG_RUNTIME_DIR=/dev/shm "$share/stage$TEST_BINDIR/iwcmctl" run -- sh -c "
		rping -s -p $port -C 1 &
		until $share/stage$TEST_BINDIR/iwcmctl list --json | grep LISTENING; do sleep 0.1; done
		rping -c -a 127.0.0.1 -p $port -C 1 -v && wait \$!" | tee "$scratch/said"
	grep -q '^ping data' "$scratch/said"
	grep -q '"portmap":"left_to_others"' "$scratch/said"
}

siw_rejects() {
	guest "$reject" listen "$siw" "$port" "from siw" >"$scratch/theirs" &
	await siw_listens
	exits_with 3 "${wrapper[@]}" iwcmctl connect "$siw:$port" --private-data "from iwcm" >"$scratch/ours"
	wait $!
	cat "$scratch/ours" "$scratch/theirs"
	grep -q '^REJECTED .*private data "from siw"$' "$scratch/ours"
	grep -qx 'RDMA_CM_EVENT_CONNECT_REQUEST from iwcm' "$scratch/theirs"
}

we_reject() {
	"${wrapper[@]}" iwcmctl listen "$us:$port" --count 1 --reject --private-data "from iwcm" >"$scratch/ours" &
	await find_port
	guest "$reject" connect "$us" "$port" "from siw" >"$scratch/theirs"
	wait $!
	cat "$scratch/ours" "$scratch/theirs"
	grep -q '^CONNECT_REQUEST .*private data "from siw"$' "$scratch/ours"
	grep -qx 'RDMA_CM_EVENT_REJECTED from iwcm' "$scratch/theirs"
}

fpdus_fit() {
	local capture=$scratch/bulk.pcapng dumpcap ours="ip.src == $us && tcp.port == $port"
	start "${wrapper[@]}" dumpcap -q -B 32 -i tap0 -w "$capture"
	dumpcap=$!
	await mark capture-begins "$capture"
	perftest_test we_connect write 65536 20
	await mark capture-ends "$capture"
	stop "$dumpcap"
	tshark -r "$capture" -Y "$ours && iwarp_mpa.ulpdulength" -T fields -e iwarp_mpa.ulpdulength |
		tr , '\n' | sort -n | uniq -c | tee "$scratch/lengths"
	# With an MTU of 1500 and timestamps, a segment holds 1448 bytes, of which MPA takes 6.
	tail -n 1 "$scratch/lengths" | awk '{ exit !($2 == 1442 && $1 >= 20 * 45) }'
}

# mark TEXT FILE: until the capture has it, and so all that went before.
mark() {
	"${wrapper[@]}" bash -c "echo $1 >/dev/udp/$siw/9" && grep -qsa "$1" "$2"
}

iwpmd_listens() {
	[[ $(guest ss -Hlun 'sport = :3935') ]]
}

# Unanswered, iwpmd asks again each second for ten. So one request shows that it took our answer.
iwpmd_is_answered() {
	local mapper
	start iwcmctl monitor --json >"$scratch/notes.json"
	"$peer" guest iwpmd -s &
	mapper=$!
	await iwpmd_listens
	rping_test we_listen 64
	jq -se '[.[] | select(.event == "PORTMAP")] | length == 1' "$scratch/notes.json"
	note "from iwpmd's request until established: $(jq -rs '
		[.[] | select(.event == "PORTMAP" or .event == "ESTABLISHED") | .time |
		 (sub("\\..*"; "Z") | fromdate) + (capture("(?<f>\\.[0-9]+)").f | "0" + . | tonumber)] |
		(.[1] - .[0]) * 1000 | round' "$scratch/notes.json") ms"
	exits_with 4 "${wrapper[@]}" iwcmctl connect "$siw:$port" | grep portmap_rejected
	kill "$mapper"
}

probe() {
	guest rping -s -P -p "$port" >/dev/null &
	await siw_listens
	"${wrapper[@]}" iwcmctl connect --probe --json "$siw:$port" | tee "$scratch/probe"
	jq -e '.revision_1 and .revision_2 and .rtr_read and .rtr_write and .without_crc and
		.rtr_send == false and .sends_markers == false and .settings.rtr == "read"' "$scratch/probe"
}

check "the guest boots" boot
for role in we_connect we_listen; do
	for mode in default "crc p2p"; do
		check "rping, $role, siw $mode" in_mode "$mode" rping_test $role 64
		check "rping -S 65000, $role, siw $mode" in_mode "$mode" rping_test $role 65000
	done
	for mode in default "crc p2p" v1; do
		check "ucmatose, $role, siw $mode" in_mode "$mode" ucmatose_test $role
	done
	for verb in send write read; do
		check "ib_${verb}_bw -R, $role" in_mode default perftest_test $role $verb
	done
	check "rstream, $role" in_mode default rstream_test $role
done
check "siw rejects us, with private data" in_mode default siw_rejects
check "we reject siw, with private data" in_mode default we_reject
check "no FPDU of a bulk transfer is longer than the MSS allows" in_mode default fpdus_fit
check "connect --probe" in_mode default probe
check "rping on our device, in the guest" in_mode default we_run_beside_the_kernel_s_rdma
check "a guest that runs iwpmd connects at once" in_mode default iwpmd_is_answered
