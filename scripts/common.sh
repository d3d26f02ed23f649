# shellcheck shell=bash
# For the scripts here: installing what is missing, and building out of tree.

# Else set -e would be off inside $(...).
shopt -s inherit_errexit

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
jobs=$(nproc)

build_packages=(gcc libc6-dev make autoconf automake libtool pkg-config libevent-dev libinih-dev
	libisal-dev libjansson-dev libibverbs-dev libssl-dev libsystemd-dev uthash-dev)
# shellcheck disable=SC2034 # for the scripts that test
test_packages=(check librdmacm-dev rdmacm-utils ibverbs-utils iproute2 jq tshark perftest qperf fio
	libfabric-bin python3-pyverbs openssl systemd procps man-db mandoc ucx-utils openmpi-bin
	libopenmpi-dev qemu-system-x86 tgt libiscsi-bin python3-yaml)

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# Installs those of the build's packages, and of the ones named, that are missing.
install_missing() {
	local package missing=() sudo=()
	if ! command -v dpkg-query >/dev/null; then
		echo "This is not Debian. Going on in the hope that you have: ${build_packages[*]} $*"
		return
	fi
	for package in "${build_packages[@]}" "$@"; do
		[[ $(dpkg-query -Wf '${Status}' "$package" 2>/dev/null) == *'ok installed'* ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0
	echo "Installing the missing packages: ${missing[*]}"
	if ((EUID != 0)); then
		command -v sudo >/dev/null || die "there is no sudo; as root, run: apt-get install ${missing[*]}"
		sudo=(sudo)
	fi
	"${sudo[@]}" apt-get -qq update
	"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get -qqy --no-install-recommends install "${missing[@]}" >/dev/null
}

# Shows a command's output only if it fails.
quietly() {
	local output
	output=$("$@" 2>&1) || { echo "$output" && die "failed: $*"; }
}

# build NAME [CONFIGURE-ARGUMENT]...: builds in build/NAME.
build() {
	local directory=$top/build/$1
	[[ $top != *[[:space:]]* ]] || die "libtool cannot build in a path with a space: $top"
	if [[ ! -f $directory/Makefile ]]; then
		echo "Building in build/$1"
		[[ -x $top/configure ]] || quietly "$top/autogen.sh"
		mkdir -p "$directory"
		quietly env -C "$directory" "$top/configure" "${@:2}"
	fi
	quietly make -C "$directory" -j "$jobs"
}
