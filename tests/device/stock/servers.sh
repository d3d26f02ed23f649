#!/bin/bash
# QEMU's migration, and tgt's iSER target with libiscsi.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"

# The programs can write here.
files=$XDG_RUNTIME_DIR/files
mib=$((1 << 20))

clear_files() {
	rm -rf "$files"
	"${wrapper[@]}" mkdir "$files"
}

# ask GUEST COMMAND [ARGUMENTS]: prints QEMU's answer, and fails if that is an error.
ask() {
	local answer
	echo "{\"execute\": \"$2\", \"arguments\": {${3-}}}" 1<>"$files/$1.in"
	while read -rt "${TEST_TIMEOUT:-60}" answer; do
		case $answer in
		'{"return"'*) echo "$answer" && return ;;
		'{"error"'*) echo "$answer" >&2 && break ;;
		esac
	done <>"$files/$1.out"
	return 1
}

# has_left GUEST QUERY STATUSES
has_left() {
	ask "$1" "$2" >answer && jq -e ".return.status | test(\"^($3)\$\") | not" answer >/dev/null
}

# start_guest NAME PIN-ALL QEMU-OPTION...: its processor never runs.
start_guest() {
	"${wrapper[@]}" mkfifo "$files/$1".{in,out}
	start "${run[@]}" qemu-system-x86_64 -accel tcg -m 32 -nodefaults -display none -S \
		-qmp "pipe:$files/$1" "${@:3}"
	timeout 60 head -n 1 "$files/$1.out"
	ask "$1" qmp_capabilities
	ask "$1" migrate-set-capabilities "\"capabilities\": [{\"capability\": \"rdma-pin-all\", \"state\": $2}]"
}

# migration PIN-ALL
migration() {
	local guest guests=() uri="\"uri\": \"rdma:$server_address:4444\"" half=$((16 * mib))
	need qemu-system-x86_64
	too_slow_for_a_sanitizer
	clear_files
	"${wrapper[@]}" dd if=/dev/urandom of="$files/data" bs=$mib count=16 status=none
	start_guest target "$1" -incoming defer
	guests+=($!)
	ask target migrate-incoming "$uri"
	enter_host "$client_host"
	start_guest source "$1" -device "loader,file=$files/data,addr=$half,force-raw=on"
	guests+=($!)
	ask source migrate "$uri"
	await has_left source query-migrate 'setup|active'
	jq -e '.return.status == "completed"' answer
	await has_left target query-status inmigrate
	for guest in source target; do
		ask $guest pmemsave "\"val\": 0, \"size\": $((2 * half)), \"filename\": \"$files/$guest.ram\""
	done
	for guest in "${guests[@]}"; do stop "$guest"; done
	cmp "$files"/{source,target}.ram
	cmp -i 0:$half "$files"/{data,target.ram}
	carried rdma_cm $half 0
}

administer() {
	"${wrapper[@]}" tgtadm --lld iser "$@"
}

iser() {
	local target=iqn.2001-04.com.example:disk initiator=iqn.2001-04.com.example:user tgtd
	local url=iser://$server_address:3260/$target/1
	# Each of the two cases moves 1 to 256 blocks, at the start of the disk and again at its end.
	local bytes=$((256 * 257 * 512))
	need tgtd iscsi-test-cu
	too_slow_for_a_sanitizer
	clear_files
	# Without this file libnl leaves errno set, which tgtd takes for a fault in its options.
	"${wrapper[@]}" touch "$files/classid"
	export NLSYSCONFDIR=$files TGT_IPC_SOCKET=$files/control
	"${wrapper[@]}" truncate -s 8M "$files/disk"
	start "${run[@]}" tgtd -f -t 2 --iser port=3260,pool_sz_mb=128 --iscsi portal=127.0.0.1:3261
	tgtd=$!
	await administer --op show --mode target 2>/dev/null
	administer --op new --mode target --tid 1 -T $target
	administer --op new --mode logicalunit --tid 1 --lun 1 -b "$files/disk"
	administer --op bind --mode target --tid 1 -I ALL
	administer --op bind --mode target --tid 1 --initiator-name $initiator
	enter_host "$client_host"
	# libiscsi 1.19 takes what malloc gives it for zeros, and can crash in iser_reg_mr. This makes it so.
	run+=(env GLIBC_TUNABLES=glibc.malloc.perturb=255:glibc.malloc.tcache_count=0)
	"${run[@]}" iscsi-readcapacity16 -i $initiator "$url" | tee said
	grep -x "Total size:$((8 * mib))" said
	"${run[@]}" iscsi-test-cu -i $initiator -d -n -t SCSI.Write10.Simple,SCSI.Read10.Simple "$url" | tee said
	grep -E '^ +tests +2 +2 +2 +0 ' said
	cmp -n $((256 * 512)) "$files/disk" <(head -c $((256 * 512)) /dev/zero | tr '\0' '\246')
	enter_host "$server_host"
	# This is refused until the last session has gone. With --force, tgtd would crash on that session.
	await administer --op delete --mode target --tid 1
	administer --op delete --mode system
	wait "$tgtd"
	carried rdma_cm $bytes $bytes
}

for personality in iwarp roce; do
	check_on_hosts $personality "QEMU migrates" migration false
	check_on_hosts $personality "QEMU migrates with rdma-pin-all" migration true
	check_on_hosts $personality "tgt serves libiscsi over iSER" iser
done
