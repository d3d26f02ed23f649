#!/bin/bash
# What the preload does to programs, and what it must not.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"
# shellcheck source=tests/support/exports.sh
. "$TEST_SRCDIR/tests/support/exports.sh"

# behaves_the_same COMMAND...
behaves_the_same() {
	"${wrapper[@]}" timeout 60 "${sanitized[@]}" "$@" >without 2>&1
	"${run[@]}" "$@" >with 2>&1
	diff without with
}

# The shell reads its status itself, since its signals change for a moment as it starts a child.
a_shell_is_untouched() {
	# shellcheck disable=SC2016
	behaves_the_same bash -c 'mapfile -t status </proc/$$/status; ls /proc/$$/fd
		printf "%s\n" "${status[@]}" | grep -E "^(Threads|Sig[BIC])"
		ulimit -n; exec 1030>&1; echo a >&1030; (exit 3); echo $?'
}

make_is_untouched() {
	printf 'all: a b\n\t@echo $^\na b:\n\t@true\n' >Makefile
	chmod a+r Makefile
	behaves_the_same env -u MAKEFLAGS make -j2
}

python_is_untouched() {
	behaves_the_same /usr/bin/python3 -c 'import ctypes, os, ssl, subprocess
os.closerange(3, 5000)
print(len(os.listdir("/proc/self/task")), subprocess.check_output("echo a", shell=True))
print("verbs.so.1" in open("/proc/self/maps").read())'
}

# libc takes the RUNPATH from whoever calls dlopen.
dlopen_still_knows_its_caller() {
	[[ -z $TEST_SANITIZER ]] || skip "the sanitizer's own dlopen hides the caller"
	mkdir -p plugins
	cc -shared -x c /dev/null -o plugins/libplugin.so
	cc -x c - -Wl,-rpath,"$PWD/plugins" -o host <<<'#include <dlfcn.h>
		int main(void) { return !dlopen("libplugin.so", RTLD_NOW); }'
	chmod -R a+rx plugins host
	"${run[@]}" ./host
}

ctypes_finds_the_device() {
	"${run[@]}" /usr/bin/python3 -c 'import ctypes
count = ctypes.c_int()
ctypes.CDLL("libibverbs.so.1").ibv_get_device_list(ctypes.byref(count))
exit(count.value != 1)'
}

a_sanitized_program_sees_the_device() {
	[[ -z $TEST_SANITIZER ]] || skip "the other build tests this"
	cc -x c - -fsanitize=address -libverbs -o sanitized <<<'#include <infiniband/verbs.h>
		int main(void) {
			struct ibv_device **list = ibv_get_device_list(NULL);
			int status = ibv_close_device(ibv_open_device(list[0]));
			ibv_free_device_list(list);
			return status;
		}'
	chmod a+rx sanitized
	"${run[@]}" ./sanitized
}

# run_warns WORDS CHMOD-MODE [CC-OPTION]
run_warns() {
	rm -f program
	cc -x c - "${@:3}" -o program <<<'int main(void) { return 0; }'
	chmod "$2" program
	PATH=$PWD:$PATH "${run[@]}" program 2>said
	cat said
	if [[ $1 ]]; then grep "warning: .*/program $1, so it will not see the device" said; else [[ ! -s said ]]; fi
}

run_warns_of_a_static_interpreter() {
	run_warns "is linked statically" 755 -static
	echo "#! $PWD/program -x" >script
	chmod a+rx script
	"${run[@]}" ./script 2>&1 | grep "program is linked statically"
}

# No such loader exists, so the program is not found after the warning.
run_warns_of_musl() {
	cc -x c - -Wl,--dynamic-linker="$PWD/ld-musl-none.so.1" -o for_musl <<<'int main(void) { return 0; }'
	chmod a+rx for_musl
	exits_with 127 "${run[@]}" ./for_musl 2>said
	grep "warning: ./for_musl is built for musl, so it will not see the device" said
}

run_warns_of_setuid() {
	((EUID == 0)) || skip "a second user needs root"
	run_warns "gains privileges when it starts" 4755
}

# The expected lines were recorded on siw, which ignores rdma_notify. We do as its manual page says.
# Like the recording, this needs an interface's address: Linux has other rules for loopback.
states_are_as_in_linux() {
	cp "$OLDPWD/tests/interop/states" .
	make_hosts 1
	"${run[@]}" ./states "$server_address" >ours
	sed -E 's/^(connected|accepter) call_notify ok/\1 call_notify EISCONN/' \
		"$TEST_SRCDIR/tests/data/siw/rdma_cm-states.txt" | diff - ours
}

check "we export every stock function that takes one of our objects" \
	exports_cover "$(pkg-config --variable=libdir libibverbs)"
check "a shell is untouched" a_shell_is_untouched
check "make is untouched" make_is_untouched
check "python is untouched" python_is_untouched
check "dlopen still knows its caller" dlopen_still_knows_its_caller
check "ctypes finds the device" ctypes_finds_the_device
check "a program with AddressSanitizer sees the device" a_sanitized_program_sees_the_device
check "run warns of a static program, and of its scripts" run_warns_of_a_static_interpreter
check "run warns of a static PIE" run_warns "is linked statically" 755 -static-pie
check "run warns of a program for musl" run_warns_of_musl
check "run warns of a setuid program" run_warns_of_setuid
check "run says nothing of an ordinary one" run_warns "" 755
check "each rdma_cm call in each state does as in Linux" states_are_as_in_linux
