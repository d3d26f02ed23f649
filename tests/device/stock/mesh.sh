#!/bin/bash
# 64 processes with a QP between each pair. See mesh.c.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"

ranks=64
program=$OLDPWD/tests/device/stock/mesh

all_have_ended() {
	[[ $(grep -c "^$1 " steps) == "$ranks" ]]
}

# step NAME: lets the processes go on from the last one, and notes what this one cost.
step() {
	local begun=${EPOCHREALTIME/[.,]/} ms mib name pid files=()
	[[ ! ${last_step-} ]] || flock -u "${gates[$last_step]}"
	await all_have_ended "$1"
	last_step=$1
	ms=$(((${EPOCHREALTIME/[.,]/} - begun) / 1000))
	while read -r name pid; do
		[[ $name != "$1" ]] || files+=("/proc/$pid/smaps_rollup")
	done <steps
	for pid in "${daemons[@]}"; do files+=("/proc/$pid/smaps_rollup"); done
	mib=$(awk '$1 == "Pss:" { sum += $2 } END { print int(sum / 1024) }' "${files[@]}")
	note "$1: $ms ms; then $mib MiB (PSS) in the processes and daemons"
}

ends_are() {
	local each
	for each in "${hosts[@]}"; do
		stats_of "$each" >stats.json || return
		jq -e --argjson ends $(($1 / ${#hosts[@]})) \
			'.by_hand.established == $ends and .ids.TSA == $ends' stats.json >/dev/null || return
	done
}

# has_connections COUNT: and has never had more.
has_connections() {
	await ends_are $((2 * $1)) || { cat stats.json && return 1; }
}

mesh() {
	local -A gates
	local each gate first=0 share hosts=("$server_host") groups=()
	(($(ulimit -Hn) >= 16000)) || skip "the hard limit on descriptors is under 16,000"
	[[ $client_host == "$server_host" ]] || hosts+=("$client_host")
	share=$((ranks / ${#hosts[@]}))
	rm -f created connected ring all
	install -m 755 "$program" mesh
	install -m 666 /dev/null addresses
	: >steps
	for each in created connected ring all; do
		install -m 644 /dev/null $each
		exec {gate}<$each
		flock "$gate"
		gates[$each]=$gate
	done
	for each in "${hosts[@]}"; do
		enter_host "$each"
		start "${run[@]}" sh -c "seq $first $((first + share - 1)) | xargs -n 1 -P 0 ./mesh" >>steps
		groups+=($!)
		first=$((first + share))
	done
	step created
	step connected
	has_connections 0
	step ring
	has_connections $ranks
	step all
	has_connections $((ranks * (ranks - 1) / 2))
	flock -u "${gates[all]}"
	for each in "${groups[@]}"; do wait "$each"; done
	carried by_hand "ranks / 2 * (ranks - 1) * 1024" "ranks / 2 * (ranks - 1) * 1024"
}

check_on_hosts roce "$ranks processes have a connection only for each pair that has talked" mesh
