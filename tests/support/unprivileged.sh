# shellcheck shell=bash
# In place of tap.sh, for stock programs as a user runs them: on a copy of the installed tree,
# without privilege, and with no daemon started by hand.
# shellcheck source=tests/support/tap.sh
. "$TEST_SRCDIR/tests/support/tap.sh"

cp -a "$TEST_STAGE" "$scratch/stage"
PATH=$scratch/stage$TEST_BINDIR:$PATH
export XDG_RUNTIME_DIR=$scratch/home XDG_CONFIG_HOME=$scratch/home
unset IWCM_SOCKET
mkdir -p "$scratch/home/iwcm"
printf '[timeouts]\nidle = 1s\n' >"$scratch/home/iwcm/iwcmd.conf"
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
