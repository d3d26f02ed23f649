#!/bin/bash
# What docs/ci.md offers: trees that can be moved, the binary tarball, and the GitHub action. They all
# install from this build. libtool links anew in it for that, so no other test may do so meanwhile.
# shellcheck source=tests/support/tap.sh
. "$TEST_SRCDIR/tests/support/tap.sh"
build=${TEST_STAGE%/*}
tree=$scratch/moved/iwcm
bin=${TEST_BINDIR#"$TEST_PREFIX"} sbin=${TEST_SBINDIR#"$TEST_PREFIX"}
lib=${TEST_LIBDIR#"$TEST_PREFIX"}
PATH=${PATH//"$TEST_STAGE"/\/nonexistent}
unset MAKEFLAGS MFLAGS MAKELEVEL # those of make check
unset IWCM_SOCKET IWCM_DAEMON LD_LIBRARY_PATH PKG_CONFIG_SYSROOT_DIR
cd "$scratch" || exit

# Makes the tarball when a test first needs it.
with_tarball() {
	local directory
	[[ -z $TEST_SANITIZER ]] || skip "a sanitizer's build is not for handing out"
	for directory in "$TEST_BINDIR" "$TEST_SBINDIR" "$TEST_LIBDIR" "$TEST_INCLUDEDIR" "$TEST_MANDIR"; do
		[[ $directory == "$TEST_PREFIX"/* ]] || skip "$directory is outside the prefix"
	done
	if [[ ! -d $tree ]]; then
		make -sC "$build" dist-bin bin_dist_dir="$scratch"
		mkdir unpacked moved
		tar -xf iwcm-*-linux-*.tar.gz -C unpacked
		mv unpacked/* "$tree"
	fi
	"$@"
}

# private SERVER CLIENT: two commands for the shell, with the iwcmctl on PATH and a daemon of their own.
private() {
	pick_port
	timeout 60 iwcmctl run --private -- sh -ec \
		"${1//PORT/$port} & iwcmctl wait --port $port; ${2//PORT/$port}; wait \$!"
}

rping_runs() {
	private 'rping -s -a 127.0.0.1 -p PORT -C 3 -V' 'rping -c -a 127.0.0.1 -p PORT -C 3 -V -v' >pings
	[[ $(grep -c '^ping data: rdma-ping-' pings) == 3 ]]
}

# uses_library PROGRAM TREE: and not one that is installed on this machine.
uses_library() {
	[[ $(realpath "$(ldd "$1" | awk '/libiwcm/ { print $3 }')") == "$(realpath "$2")"/* ]]
}

# programs_build TREE: with the flags of pkg-config alone.
programs_build() {
	local flags
	read -ra flags < <(pkg-config --cflags --libs iwcm)
	cc "$TEST_SRCDIR/examples/client.c" "${flags[@]}" -o client
	uses_library client "$1"
	private 'iwcmctl listen 127.0.0.1:PORT --count 1' './client 127.0.0.1 PORT' >said
	grep 'the server sent 0 bytes' said

	read -ra flags < <(pkg-config --cflags --libs iwcm-mpa)
	printf '#include <iwcm/mpa.h>\nint main(void) { return 0; }\n' |
		cc -xc - -Wl,--no-as-needed "${flags[@]}" -o framer
	uses_library framer "$1"
	./framer
}

in_tarball() {
	PATH=$tree$bin:$tree$sbin:$PATH PKG_CONFIG_LIBDIR=$tree$lib/pkgconfig with_tarball "$@"
}

daemon_runs() {
	start_daemon timeouts.timewait=0ms
	[[ $(readlink "/proc/$!/exe") == "$(realpath "$tree")"/* ]]
}

manual_is_found() {
	need man
	unset MANPATH
	[[ $(man -w iwcmctl) == "$tree"/* ]]
	man iwcm_reject | grep 'iwcm_reject(struct iwcm_channel'
}

nothing_is_tied_down() {
	[[ -z $(find "$tree" -name '*.la' -o -name 'iwcmd.s*' -o -lname '/*' -o -xtype l) ]]
	lacks -E '=/|-[IL]/|,/' "$tree$lib"/pkgconfig/iwcm{,-mpa}.pc
	tar -tvf iwcm-*-linux-*.tar.gz >listing
	lacks -vE '^(l.{9}|.{4}r-.r-.) 0/0 ' listing
}

# So that a new library cannot be forgotten there.
packages_are_named() {
	local package
	grep -qsx VERSION_CODENAME=bookworm /etc/os-release || skip "the names are those of Debian 12"
	find "$tree" -type f \( -name '*.so*' -o -name iwcmd -o -path "$tree$bin/*" \) -exec objdump -p {} + |
		awk '$1 == "NEEDED" && $2 !~ /^(libiwcm|libc\.|ld)/ { print "*-linux-*/" $2 }' | sort -u |
		xargs dpkg-query -S | cut -d: -f1 >needed
	[[ -s needed ]]
	while read -r package; do
		echo "looking for $package"
		grep -qwF "$package" "$TEST_SRCDIR/docs/ci.md"
		grep -qwF "$package" "$TEST_SRCDIR/Dockerfile"
	done <needed
}

stray_directory_is_refused() {
	mkdir refused
	exits_with 2 make -sC "$build" dist-bin bin_dist_dir="$scratch/refused" docdir=/elsewhere &>complaint
	grep -x /elsewhere/README.md complaint
	rmdir refused
}

install_moves_and_uninstalls() {
	local -x PKG_CONFIG_LIBDIR=$scratch/root$TEST_LIBDIR/pkgconfig
	cp -a "$TEST_STAGE" root
	[[ -z $(find root -name '*.la') ]]
	[[ $(pkg-config --variable=libdir iwcm) -ef root$TEST_LIBDIR ]]
	[[ $(pkg-config --variable=includedir iwcm-mpa) -ef root$TEST_INCLUDEDIR ]]
	touch "root$TEST_LIBDIR/libiwcm.so.99"
	make -sC "$build" uninstall DESTDIR="$scratch/root"
	find root ! -type d | diff - <(echo "root$TEST_LIBDIR/libiwcm.so.99")
}

# pc_file PREFIX LIBDIR INCLUDEDIR: prints the variables of iwcm.pc, as installed with these.
pc_file() {
	mkdir -p "pc$2/pkgconfig"
	cp "$build"/iwcm{,-mpa}.pc "pc$2/pkgconfig"
	make -sC "$build" set-pc-paths DESTDIR="$scratch/pc" prefix="$1" libdir="$2" includedir="$3"
	sed -En 's/^(prefix|libdir|includedir|rpath)=/&/p' "pc$2/pkgconfig/iwcm.pc" | paste -s -d ' '
}

# shellcheck disable=SC2016 # these variables are pkg-config's
other_directories_work() {
	pc_file /usr /usr/lib/any-linux-gnu /usr/include | diff - <(echo 'prefix=${pcfiledir}/../../..' \
		'libdir=${prefix}/lib/any-linux-gnu includedir=${prefix}/include rpath=')
	pc_file /opt/ /optional /opt//include | diff - <(echo 'prefix=/opt/' \
		'libdir=/optional includedir=${prefix}/include rpath=-Wl,-rpath,${libdir}')
}

# Prints the commands of action.yml, and fails on what this stand-in for a runner would overlook.
action_commands() {
	/usr/bin/python3 - "$TEST_SRCDIR/action.yml" <<-'END'
		import sys, yaml
		action = yaml.safe_load(open(sys.argv[1]))
		assert action["name"] and action["description"] and action["runs"]["using"] == "composite"
		step, = action["runs"]["steps"]
		assert set(step) == {"id", "shell", "run"} and step["shell"] == "bash"
		assert action["outputs"]["prefix"]["value"] == "${{ steps.%s.outputs.prefix }}" % step["id"]
		print(step["run"])
	END
}

# The action finds this build in place of its own, and a Debian without packages that only takes notes.
action_works() {
	local directory prefix
	/usr/bin/python3 -c 'import yaml' || skip "no python3-yaml"
	mkdir -p action/build runner mocks
	cp -r "$TEST_SRCDIR/scripts" action
	ln -s "$build" action/build/action
	printf '#!/bin/sh\nexit 1\n' >mocks/dpkg-query
	printf '#!/bin/sh\nexec "$@"\n' >mocks/sudo
	printf '#!/bin/sh\necho "$*" >>%s\n' "$scratch/apt" >mocks/apt-get
	chmod +x mocks/*
	action_commands >step

	export GITHUB_ACTION_PATH=$scratch/action GITHUB_PATH=$scratch/path GITHUB_ENV=$scratch/env
	export GITHUB_OUTPUT=$scratch/outputs
	exits_with 1 env -u RUNNER_TEMP PATH="$scratch/mocks:$PATH" bash -e step 2>complaint
	grep 'RUNNER_TEMP is not set' complaint
	RUNNER_TEMP=$scratch/runner PKG_CONFIG_PATH=/earlier PATH=$scratch/mocks:$PATH bash -eo pipefail step
	grep 'install .*libisal-dev.* rdmacm-utils' apt

	# What a runner does before the next step.
	while read -r directory; do PATH=$directory:$PATH; done <"$GITHUB_PATH"
	export "$(<"$GITHUB_ENV")"
	prefix=$(sed -n 's/^prefix=//p' "$GITHUB_OUTPUT")
	[[ $prefix == "$scratch"/runner/* && $(command -v iwcmctl) == "$prefix/bin/iwcmctl" ]]
	[[ $PKG_CONFIG_PATH == *:/earlier ]]
	rping_runs
	programs_build "$prefix"
}

check "rping runs from the moved tarball" in_tarball rping_runs
check "its daemon runs" in_tarball daemon_runs
check "man finds its pages" in_tarball manual_is_found
check "programs build with its pkg-config files, and run" in_tarball programs_build "$tree"
check "it has no .la file, unit or absolute link, and belongs to no user" in_tarball nothing_is_tied_down
check "the page and the Dockerfile name the packages that it needs" in_tarball packages_are_named
check "no tarball is made with a directory outside the prefix" with_tarball stray_directory_is_refused
check "make install leaves no .la, can be moved, and is undone" with_tarball install_moves_and_uninstalls
check "the pkg-config files suit multiarch, and a directory outside the prefix" other_directories_work
check "the action puts a working iwcm on PATH" with_tarball action_works
