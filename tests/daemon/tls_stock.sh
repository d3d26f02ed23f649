#!/bin/bash
# Stock programs over TLS, and OpenSSL's own as the peer, in a network namespace of our own.
if [[ ${1-} != inside ]] && unshare --map-root-user --net true 2>/dev/null; then
	exec unshare --map-root-user --net "$0" inside
fi
where=${1-}
# shellcheck source=tests/support/tap.sh
. "$TEST_SRCDIR/tests/support/tap.sh"
capture=$scratch/capture.pcapng
port=7471

prepare() {
	[[ $where == inside ]] || skip "cannot make a network namespace"
	grep -q 'define HAVE_OPENSSL' config.h || skip "built without OpenSSL"
	ip link set lo up
	[[ -e $scratch/left.pem ]] || "$TEST_SRCDIR/tests/support/certificates.sh" "$scratch"
}

# on NAME COMMAND...
on() {
	IWCM_SOCKET=$scratch/$1.socket "${@:2}"
}

# start_host NAME [IWCMD-OPTION]...
start_host() {
	start iwcmd -c /dev/null -s "$scratch/$1.socket" "${@:2}"
	await on "$1" iwcmctl list >/dev/null 2>&1
}

# start_tls_host NAME [IWCMD-OPTION]...
start_tls_host() {
	start_host "$1" -o tls.ports=$port -o tls.authority="$scratch/authority.pem" \
		-o tls.certificate="$scratch/$1.pem" -o tls.key="$scratch/$1.key" "${@:2}"
}

# between_hosts SERVER CLIENT: as pair, with a daemon each. The client's output is kept.
between_hosts() {
	local server client pid
	read -ra server <<<"$1"
	read -ra client <<<"$2"
	IWCM_SOCKET=$scratch/left.socket "${run[@]}" "${server[@]}" -p $port &
	pid=$!
	await is_listening
	on right "${run[@]}" "${client[@]}" -p $port >"$scratch/results"
	wait "$pid"
}

# mark TEXT: until the capture has it, and so all that went before.
mark() {
	echo "$1" >/dev/udp/127.0.0.1/9
	grep -qsa "$1" "$capture"
}

# capture_rping START-FUNCTION
capture_rping() {
	local dumpcap
	prepare
	"$1" left
	"$1" right
	rm -f "$capture"
	start dumpcap -q -i lo -w "$capture"
	dumpcap=$!
	await mark capture-begins
	between_hosts "rping -s -a 127.0.0.1 -C 100 -V" "rping -c -a 127.0.0.1 -C 100 -V"
	await mark capture-ends
	stop "$dumpcap"
}

rping_is_hidden() {
	capture_rping start_tls_host
	lacks -qa 'MPA ID Re\|rdma-ping' "$capture"
	[[ $(tshark -r "$capture" -d tcp.port==$port,tls -Y 'tls.handshake.type == 2' -T fields \
		-e tls.handshake.extensions.supported_version) == 0x0304 ]]
}

plain_rping_shows() {
	capture_rping start_host
	grep -qa 'MPA ID Req Frame' "$capture"
	grep -qa 'rdma-ping' "$capture"
}

# write_bandwidth [IWCMD-OPTION]...
write_bandwidth() {
	prepare
	start_tls_host left "$@"
	start_tls_host right "$@"
	between_hosts "ib_write_bw -R -F -n 2000" "ib_write_bw -R -F -n 2000 127.0.0.1"
	has_result 65536 2000 "$scratch/results"
}

# s_client OPTION...: sends a Request to a listener that rejects it.
s_client() {
	prepare
	start_tls_host left
	IWCM_SOCKET=$scratch/left.socket start iwcmctl listen 127.0.0.1:$port --reject --private-data sorry \
		>"$scratch/events"
	await is_listening
	printf 'MPA ID Req Frame\x40\x01\x00\x05hello' |
		exits_with '0|1' timeout 20 openssl s_client -quiet -connect 127.0.0.1:$port -verify_return_error \
			-CAfile "$scratch/authority.pem" -verify_ip 127.0.0.1 "$@" >"$scratch/answer"
}

openssl_as_initiator() {
	s_client -cert "$scratch/right.pem" -key "$scratch/right.key"
	printf 'MPA ID Rep Frame\x60\x01\x00\x05sorry' | cmp - "$scratch/answer"
	grep 'private data "hello"' "$scratch/events"
}

# The Request comes when the key has had its time, so the Reject is sent under a new one.
openssl_sees_a_key_update() {
	prepare
	start_tls_host left -o tls.key_update=1ms
	IWCM_SOCKET=$scratch/left.socket start iwcmctl listen 127.0.0.1:$port --reject --private-data sorry >/dev/null
	await is_listening
	: >"$scratch/answer"
	# shellcheck disable=SC2094 # the left side waits for what the right one writes
	{
		await grep -q Finished "$scratch/answer" >/dev/null
		sleep 0.01
		printf 'MPA ID Req Frame\x40\x01\x00\x00'
	} | exits_with '0|1' timeout 20 stdbuf -oL openssl s_client -quiet -msg -connect 127.0.0.1:$port \
		-cert "$scratch/right.pem" -key "$scratch/right.key" >"$scratch/answer"
	grep -a '^<<< .*KeyUpdate' "$scratch/answer"
	grep -qa sorry "$scratch/answer"
}

# openssl_is_refused REASON OPTION...
openssl_is_refused() {
	s_client "${@:2}"
	[[ ! -s $scratch/answer ]]
	await grep "$1" "$scratch/events"
}

openssl_as_responder() {
	prepare
	start_tls_host right
	rm -f "$scratch/input" "$scratch/request"
	mkfifo "$scratch/input"
	exec 3<>"$scratch/input"
	timeout 20 openssl s_server -quiet -accept 127.0.0.1:$port -naccept 1 -Verify 1 \
		-verify_return_error -CAfile "$scratch/authority.pem" -cert "$scratch/left.pem" \
		-key "$scratch/left.key" <&3 >"$scratch/request" &
	await is_listening
	{
		await grep -qa 'MPA ID Req Frame' "$scratch/request"
		printf 'MPA ID Rep Frame\x60\x01\x00\x05sorry' >&3
	} &
	exits_with 3 on right iwcmctl connect 127.0.0.1:$port >"$scratch/events"
	wait $!
	grep 'private data "sorry"' "$scratch/events"
}

check "rping between two daemons, with no MPA key in the capture" rping_is_hidden
check "without TLS the same capture has the key" plain_rping_shows
check "ib_write_bw -R between two daemons" write_bandwidth
check "the same with new keys each millisecond" write_bandwidth -o tls.key_update=1ms
check "openssl s_client sees a key update" openssl_sees_a_key_update
check "openssl s_client as initiator" openssl_as_initiator
check "openssl s_client without a certificate" openssl_is_refused tls_bad_certificate
check "openssl s_client with TLS 1.2" openssl_is_refused tls_failed -tls1_2 \
	-cert "$scratch/right.pem" -key "$scratch/right.key"
check "openssl s_server as responder" openssl_as_responder
