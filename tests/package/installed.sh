#!/bin/bash
# installed.sh PREFIX: an ordinary user tries what is installed there, with the source gone.
# shellcheck source=tests/support/tap.sh
. "$TEST_SRCDIR/tests/support/tap.sh"
prefix=$1
PATH=$prefix/bin:$PATH
if [[ $prefix == "$HOME"/* ]]; then
	export PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib
fi

manual_is_found() {
	man iwcm_reject | grep 'iwcm_reject(struct iwcm_channel'
	man iwcmd | grep 'iWARP connection manager'
}

example_works() {
	local flags
	read -ra flags <<<"$(pkg-config --cflags --libs iwcm)"
	cc "$prefix"/share/doc/*iwcm*/examples/client.c "${flags[@]}" -o "$scratch/client"
	iwcmctl listen 127.0.0.1:0 --count 1 &
	await find_port
	"$scratch/client" 127.0.0.1 "$port"
	wait $!
}

units_name_the_daemon() {
	local unit count=0
	for unit in {"$prefix"/{lib,share},/lib}/systemd/*/iwcmd.service; do
		[[ -f $unit ]] || continue
		grep -w "^ExecStart=$prefix/sbin/iwcmd" "$unit"
		count=$((count + 1))
	done
	((count >= 2))
	"$prefix/sbin/iwcmd" --check-config
}

check "rping" pair "rping -s -a 127.0.0.1 -C 100 -V" "rping -c -a 127.0.0.1 -C 100 -V"
check "iwcmctl selftest" iwcmctl selftest
check "man finds a call by its name" manual_is_found
check "the example client builds and connects" example_works
check "the units name the installed daemon" units_name_the_daemon
