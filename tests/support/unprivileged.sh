# shellcheck shell=bash
# In place of tap.sh, for stock programs as a user runs them: on a copy of the installed tree,
# without privilege, and with no daemon started by hand.
# shellcheck source=tests/support/tap.sh
. "$TEST_SRCDIR/tests/support/tap.sh"

cp -a "$TEST_STAGE" "$scratch/stage" || exit
PATH=$scratch/stage$TEST_BINDIR:$scratch/stage$TEST_SBINDIR:$PATH
export XDG_RUNTIME_DIR=$scratch/home XDG_CONFIG_HOME=$scratch/home
unset IWCM_SOCKET
mkdir -p "$scratch/home/iwcm"
printf '[timeouts]\nidle = 1s\n' >"$scratch/home/iwcm/iwcmd.conf"
[[ -z ${TEST_OVER_TCP+set} ]] || printf '[loopback]\ndata = tcp\n' >>"$scratch/home/iwcm/iwcmd.conf"
chmod -R go-rwx "$scratch/home"
chmod -R a+rX "$scratch/stage"
chmod a+rx "$scratch"
if ((EUID == 0)); then
	chown -R nobody "$scratch/home"
	wrapper=(setpriv --reuid nobody --regid nogroup --clear-groups)
	set_run
fi
cd "$scratch" || exit

clean_up() {
	await test ! -e "$scratch/home/iwcm/iwcmd.sock"
}

# Sets $host to a process that holds a new network namespace. Those of one test can reach each other.
make_host() {
	local options=-n
	[[ ${host-} ]] || options=-rn
	"${wrapper[@]}" unshare $options true || skip "no network namespace can be made"
	start "${wrapper[@]}" unshare $options sh -c 'ip link set lo up && exec sleep 600'
	host=$!
	await grep -qx sleep "/proc/$host/comm"
}

# From now on programs run in that namespace, with a daemon of its own.
enter_host() {
	outside=${outside-${wrapper[*]}}
	read -ra wrapper <<<"$outside nsenter -t $1 -U -n --preserve-credentials"
	set_run
	export IWCM_SOCKET=$XDG_RUNTIME_DIR/host.$1
	if [[ ! -e $IWCM_SOCKET ]]; then
		start "${wrapper[@]}" iwcmd -c /dev/null -s "$IWCM_SOCKET" ${TEST_OVER_TCP+-oloopback.data=tcp}
	fi
	await iwcmctl list >/dev/null 2>&1
}
