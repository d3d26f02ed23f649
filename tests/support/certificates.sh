#!/bin/bash
# certificates.sh DIRECTORY: makes the tests' authorities, certificates (NAME.pem) and keys (NAME.key).
set -euo pipefail
cd "$1"

new_key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc)

authority() {
	openssl req -x509 "${new_key[@]}" -keyout "$1.key" -subj "/CN=$1" -days 2 -out "$1.pem"
}

# issue NAME AUTHORITY DAYS ALTERNATIVE-NAMES [SUBJECT [EXTENSION]]
issue() {
	openssl req "${new_key[@]}" -keyout "$1.key" -subj "${5-/CN=$1}" -addext "subjectAltName=$4" \
		${6:+-addext "$6"} |
		openssl x509 -req -CA "$2.pem" -CAkey "$2.key" -days "$3" -copy_extensions copy \
			-out "$1.pem"
}

here=IP:127.0.0.1,IP:::1
authority authority
authority rival
issue left authority 2 "DNS:left.cluster.test,$here"
issue right authority 2 "DNS:right.cluster.test,$here"
issue stranger rival 2 "$here"
issue elsewhere authority 2 DNS:elsewhere.test,IP:127.0.0.9
issue named authority 2 "$here" /CN=named.test
issue expired authority 0 "$here"
issue revoked authority 2 "$here"
issue server_only authority 2 "$here" /CN=server_only extendedKeyUsage=serverAuth
issue odd authority 2 "$here" $'/CN=a\e[2J\n"b'

# revocation_list AUTHORITY [NAME]: makes AUTHORITY.crl.
revocation_list() {
	local ca=(openssl ca -config "$1.conf" -cert "$1.pem" -keyfile "$1.key")
	printf '[ca]\ndefault_ca = own\n[own]\ndatabase = %s\ndefault_md = sha256\n' "$1.index" >"$1.conf"
	: >"$1.index"
	[[ -z ${2-} ]] || "${ca[@]}" -revoke "$2.pem"
	"${ca[@]}" -gencrl -crldays 2 -out "$1.crl"
}

revocation_list authority revoked
revocation_list rival
openssl ca -config authority.conf -cert authority.pem -keyfile authority.key -gencrl \
	-crl_lastupdate 20200101000000Z -crl_nextupdate 20200102000000Z -out stale.crl
