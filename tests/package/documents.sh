#!/bin/bash
# The commands in README.md and docs/ run, and print what the pages show. docs/testing.md says how
# to write a block.
# shellcheck source=tests/support/unprivileged.sh
. "$TEST_SRCDIR/tests/support/unprivileged.sh"

steps=$scratch/steps
prompt='^(one|two|)\$ (.*)'
install -m 755 "$TEST_SRCDIR/tests/package/follow.sh" "$scratch" || exit

# The files of a step are named for its line in the page.
step_at() {
	printf '%s/%05d' "$steps" "$1"
}

refuse() {
	echo "line $1: $2"
	return 1
}

is_whole_command() {
	[[ $1 != *\\ && -z $(bash -n <<<"$1" 2>&1) ]]
}

# split_console FIRST-LINE LINE...
split_console() {
	local number=$1 step command host
	shift
	while (($#)); do
		if [[ $1 =~ $prompt ]]; then
			step=$(step_at "$number") host=${BASH_REMATCH[1]:-one} command=${BASH_REMATCH[2]}
			until is_whole_command "$command"; do
				(($# > 1)) || refuse "$number" "the command does not end"
				shift
				number=$((number + 1)) command+=$'\n'${1#> }
			done
			printf '%s\n' "$command" >"$step.run-$host"
		elif [[ -z ${step-} ]]; then
			refuse "$number" "a console block starts with a prompt"
		elif [[ $1 == *[^.\ ]* ]]; then
			printf '%s\n' "$1" >>"$step.shown"
		fi
		shift
		number=$((number + 1))
	done
}

# split_block FENCE FIRST-LINE LINE...
split_block() {
	local text
	text=$(printf '%s\n' "${@:3}")
	case $1 in
	console) split_console "${@:2}" ;;
	sh) echo "$text" >"$(step_at "$2").run-script" ;;
	text | ini | yaml | json | c | dockerfile)
		! grep -qE '^\w*\$ ' <<<"$text" || refuse "$2" "commands belong in a console block"
		;;
	'') refuse "$2" "the fence names no language" ;;
	*) refuse "$2" "no way to run a block of $1" ;;
	esac
}

# split_page FILE: fills $steps.
split_page() {
	local line previous='' number=0 first='' fence excuse block
	rm -rf "$steps"
	mkdir "$steps"
	while IFS= read -r line || [[ $line ]]; do
		number=$((number + 1))
		if [[ $first && $line != '```' ]]; then
			block+=("$line")
		elif [[ $first && $excuse ]]; then
			echo "$excuse" >"$(step_at "$first").skip"
			first=
		elif [[ $first ]]; then
			split_block "$fence" "$first" "${block[@]}"
			first=
		elif [[ $line == '```'* ]]; then
			fence=${line:3} first=$((number + 1)) block=()
			excuse=$(sed -n 's/^<!-- for check-release: \(.*\) -->$/\1/p' <<<"$previous")
		elif [[ $line =~ ^[\ \>]*(\`\`\`|~~~) || (-z $previous && $line =~ ^(\ {4}|$'\t')) ]]; then
			refuse "$number" "a block needs a fence of backticks at the margin"
		fi
		previous=$line
	done <"$1"
	[[ -z $first ]] || refuse "$first" "the block does not end"
	chmod -R a+rX "$steps"
}

# Sets $desk to a new directory with what the pages use of the source, and a stand-in for ssh that
# leads mpirun to the second host. Open MPI tells hosts apart by their names.
make_desk() {
	desk=$(mktemp -d "$scratch/desk.XXXXXX")
	mkdir "$desk/"{bin,work}
	(cd "$TEST_SRCDIR" && cp -r --parents examples tests/device/stock/ranks.c "$desk/work")
	cat >"$desk/bin/ssh" <<-END
		#!/bin/sh
		while [ "\$1" != $client_address ]; do shift; done
		shift
		export IWCM_SOCKET=$XDG_RUNTIME_DIR/host.$client_host
		exec nsenter -t $client_host -n unshare -u sh -c "hostname two && \$*"
	END
	chmod -R u+w,a+rX "$desk"
	chmod a+rx "$desk/bin/ssh"
	chown -R --reference "$XDG_RUNTIME_DIR" "$desk"
}

# Runs $steps on the hosts. timeout leads a process group, which holds whatever the page leaves running.
follow() {
	local libdir=$scratch/stage$TEST_LIBDIR group status=0
	make_desk
	"${wrapper[@]}" env -C "$desk/work" HOME="$desk" TMPDIR="$desk" PATH="$desk/bin:$PATH" LC_ALL=C \
		PKG_CONFIG_PATH="$libdir/pkgconfig" CPATH="$scratch/stage$TEST_INCLUDEDIR" \
		LIBRARY_PATH="$libdir" LD_LIBRARY_PATH="$libdir" \
		OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 \
		timeout --verbose -k 10 "${TEST_TIMEOUT:-120}" "$scratch/follow.sh" "$steps" "$desk/log" \
		"$client_host" "$XDG_RUNTIME_DIR/host.$client_host" &
	group=$!
	wait "$group" || status=$?
	kill -KILL -- "-$group" 2>/dev/null || true
	cat "$desk/log"
	return "$status"
}

need_hosts() {
	[[ -z ${TEST_SANITIZER-} ]] || skip "the pages' commands do not preload a sanitizer"
	make_hosts 2
}

page_is_true() {
	split_page "$1"
	compgen -G "$steps/*.run-*" >/dev/null || return 0
	if grep -q mpirun "$steps"/*.run-*; then need mpicc mpirun; fi
	if grep -q 'ip mptcp' "$steps"/*.run-*; then
		[[ -e /proc/sys/net/mptcp/enabled ]] || skip "the kernel has no MPTCP"
	fi
	need_hosts
	follow
}

# is_caught COMPLAINT LINE...: a page of these lines fails, for that reason.
is_caught() {
	local status=0
	printf '%s\n' "${@:2}" >wrong.md
	# In the background, since set -e would be off in a condition.
	(trap - ERR; split_page wrong.md; FOLLOW_PATIENCE=0 follow) >complaint &
	wait $! || status=$?
	cat complaint
	((status == 1))
	grep -qF "$1" complaint
}

wrong_pages_are_caught() {
	need_hosts
	is_caught 'no way to run' '```bash' true '```'
	is_caught 'names no language' '```' true '```'
	is_caught 'needs a fence' '' '    true'
	is_caught 'belong in a console' '```text' '$ true' '```'
	is_caught 'ended with status 1' '```sh' false true '```'
	is_caught 'exit status 1' '```console' 'two$ false' '```'
	is_caught 'exit status 127' '```console' '$ echo yes; no-such-program' yes '```'
	is_caught 'nothing printed: 2 failed' '```console' '$ echo 1 failed' '2 failed' '```'
	is_caught 'nothing printed: sent' '```console' '$ echo sent 0' 'sent 65536' '```'
	is_caught 'nothing printed: early' '```console' '$ echo early' '$ true' early '```'
}

check "a wrong page fails" wrong_pages_are_caught
for page in "$TEST_SRCDIR"/README.md "$TEST_SRCDIR"/docs/*.md; do
	name=${page#"$TEST_SRCDIR"/}
	rm -rf "$steps"
	check "the blocks of $name" page_is_true "$page"
	for excused in "$steps"/*.skip; do
		[[ -e $excused ]] || continue
		check "the block at line $((10#$(basename "$excused" .skip))) of $name" skip "left to scripts/check-release: $(<"$excused")"
	done
done
