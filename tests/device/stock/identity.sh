#!/bin/bash
# The device as stock programs find it, in each personality.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"

unset IWCM_AS UCX_FENCE_MODE UCX_WARN_UNUSED_ENV_VARS
device=/sys/class/infiniband/iwcm0

# as PERSONALITY COMMAND...
as() {
	"${run[@]:0:${#run[@]}-1}" --as "$1" -- "${@:2}"
}

# says TEXT COMMAND...: and nothing on standard error.
says() {
	"${@:2}" >said 2>&1
	diff <(echo "$1") <(xargs <said)
}

run_passes_the_personality_on() {
	says roce as roce printenv IWCM_AS
	IWCM_AS=roce says roce "${run[@]}" printenv IWCM_AS
	IWCM_AS=neither says iwarp as iwarp printenv IWCM_AS
	says "4: RNIC" "${run[@]}" cat $device/node_type
}

run_refuses_another_personality() {
	exits_with 2 as ib true 2>said
	grep -F -- '--as must be iwarp or roce, not "ib"' said
	exits_with 2 as "" true
	IWCM_AS=RoCE exits_with 2 "${run[@]}" true 2>said
	grep -F 'IWCM_AS must be iwarp or roce, not "RoCE"' said
}

run_weakens_the_fence_of_ucx() {
	says "weak n" as roce printenv UCX_FENCE_MODE UCX_WARN_UNUSED_ENV_VARS
	UCX_WARN_UNUSED_ENV_VARS=y says y as roce printenv UCX_WARN_UNUSED_ENV_VARS
	UCX_FENCE_MODE=strong says strong as roce printenv UCX_FENCE_MODE
	UCX_FENCE_MODE=strong exits_with 1 as roce printenv UCX_WARN_UNUSED_ENV_VARS
	exits_with 1 as iwarp printenv UCX_FENCE_MODE
}

completion_offers_the_personalities() {
	# shellcheck source=conf/completion/iwcmctl
	. "$TEST_SRCDIR/conf/completion/iwcmctl"
	COMP_WORDS=(iwcmctl run --as "") COMP_CWORD=3
	_iwcmctl iwcmctl
	[[ ${COMPREPLY[*]} == "iwarp roce" ]]
}

# devinfo PERSONALITY TRANSPORT GID-PATTERN
devinfo() {
	as "$1" ibv_devinfo -v >info
	grep -P "transport:\s+$2" info
	grep -P 'link_layer:\s+Ethernet' info
	grep -P "GID\[  0\]:\s+$3" info
}

# Each of these takes a personality and its node type.

coreutils_read() {
	says iwcm0 as "$1" ls /sys/class/infiniband
	says "abi_version uverbs0" as "$1" ls /sys/class/infiniband_verbs/
	says "$2 iwcm0" as "$1" cat $device/node_type /sys/class/infiniband_verbs/uverbs0/ibdev
	says $device/device as "$1" realpath -e $device/ports/../device
	says $device/ports/1/state as "$1" find /sys/class/infiniband -name state
	says "$2" as "$1" bash -c 'cd /sys/class/infiniband/* && cat node_type'
	as "$1" ls -laR /sys/class/infiniband /dev/infiniband >listing 2>errors
	[[ ! -s errors ]]
	grep '^c.* uverbs0$' listing
	grep '^c.* rdma_cm$' listing
}

python_reads() {
	says "$2 True" as "$1" /usr/bin/python3 -c 'import glob, pathlib
[path] = glob.glob("/sys/class/infiniband/*/node_type")
print(pathlib.Path(path).resolve(True).read_text(), pathlib.Path("/dev/infiniband/uverbs0").is_char_device())'
}

filesystem_reads() {
	command -v g++ >/dev/null || skip "g++ is missing"
	[[ -e reader ]] || g++ -std=c++17 -x c++ - -o reader <<<'#include <filesystem>
		#include <fstream>
		#include <iostream>
		namespace fs = std::filesystem;
		int main() {
			for (auto &entry : fs::recursive_directory_iterator("/sys/class/infiniband"))
				if (entry.path().filename() == "node_type")
					std::cout << fs::absolute(entry).string() << " " << std::ifstream(entry.path()).rdbuf();
			return !fs::is_character_file("/dev/infiniband/uverbs0");
		}'
	chmod a+rx reader
	says "$device/node_type $2" as "$1" ./reader
}

ucx_finds_a_roce_device() {
	command -v ucx_info >/dev/null || skip "UCX is not installed"
	as roce ucx_info -d >info 2>&1
	grep 'Memory domain: iwcm0' info
	UCX_TLS=self as roce ucx_info -p -w -u t >info 2>&1
	lacks 'unused env' info
}

each_host_has_its_own_files() {
	local last
	for last in 1 2; do
		make_host
		enter_host "$host"
		"${wrapper[@]}" sh -ec "ip link add name v$last type veth peer name peer
			ip address add 198.51.100.$last/24 dev v$last; ip link set v$last up"
		says "0000:0000:0000:0000:0000:ffff:c633:640$last" as roce cat $device/ports/1/gids/0
		says v$last as roce ls $device/device/net/
	done
}

# The mounts keep this away from the machine's own /dev/shm.
a_directory_that_others_can_write_is_not_used() {
	"${wrapper[@]}" unshare -rm true || skip "no mount namespace can be made"
	# shellcheck disable=SC2016
	says "Ethernet none" "${run[@]}" unshare -rm sh -ec 'mount -t tmpfs none /dev/shm
		export XDG_RUNTIME_DIR=/dev/shm
		mkdir -m 777 /dev/shm/iwcm
		cat "$0"
		rmdir /dev/shm/iwcm
		mkdir -m 777 /dev/shm/iwcm
		chmod 777 /dev/shm/iwcm-0
		env test -e "$0" || echo none' $device/ports/1/link_layer
}

check "run passes the personality on" run_passes_the_personality_on
check "run refuses another personality" run_refuses_another_personality
check "run weakens the fence of UCX" run_weakens_the_fence_of_ucx
check "completion offers the personalities" completion_offers_the_personalities
check "ibv_devinfo -v as iwarp" devinfo iwarp iWARP '[0-9a-f]{4}:(?!.*RoCE v2)'
check "ibv_devinfo -v as roce" devinfo roce InfiniBand '\S+, RoCE v2$'
for each in "iwarp 4: RNIC" "roce 1: CA"; do
	read -r personality type <<<"$each"
	check "ls, cat, find and a shell as $personality" coreutils_read "$personality" "$type"
	check "Python as $personality" python_reads "$personality" "$type"
	check "std::filesystem as $personality" filesystem_reads "$personality" "$type"
done
check "UCX finds a RoCE device, and warns of no variable" ucx_finds_a_roce_device
check "each host has its own files" each_host_has_its_own_files
check "a directory that others can write is not used" a_directory_that_others_can_write_is_not_used
