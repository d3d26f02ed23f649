#!/bin/bash
# The installed manual is whole and true. What it must cover is asked of the installed programs.
# shellcheck source=tests/support/tap.sh
. "$TEST_SRCDIR/tests/support/tap.sh"
manual=$TEST_STAGE$TEST_MANDIR
libdir=$TEST_STAGE$TEST_LIBDIR
includedir=$TEST_STAGE$TEST_INCLUDEDIR
read -ra cc <<<"$TEST_CC"
cc+=(-Wall -Werror -I"$includedir")

# each PREDICATE...: holds for every line of the input, of which there must be some.
each() {
	local item count=0 missing=0
	while read -r item; do
		count=$((count + 1))
		"$@" "$item" || { echo "missing from the manual: $item" && missing=1; }
	done
	echo "$count looked for"
	((count > 0 && !missing))
}

# is_item FILE MACRO WORD: a list has an item for it. A mention in passing does not count.
is_item() {
	grep -qE "^\.It( .*)? $2( [^ ]+ [,|])* $3( |$)" "$1"
}

has_option() {
	grep -qE "^\.(.* )?Fl( [^ ]+ [,|])* ${2#-}( |$)" "$1"
}

commands() {
	iwcmctl --help | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p'
}

# Each by its long name, if it has one.
options_in_help() {
	sed -En 's/^  (-., )?(--?[a-zA-Z0-9-]+).*/\2/p' | sort -u
}

commands_are_there() {
	commands | each is_item "$manual/man1/iwcmctl.1" Cm
}

iwcmctl_options_are_there() {
	commands | xargs -I{} iwcmctl {} --help | options_in_help |
		each has_option "$manual/man1/iwcmctl.1"
}

iwcmd_options_are_there() {
	iwcmd --help | options_in_help | each has_option "$manual/man8/iwcmd.8"
}

# has_setting SECTION.KEY
has_setting() {
	awk -v title="[${1%.*}]" '/^\.S[hs] / { inside = index($2, title) == 1 } inside' \
		"$manual/man5/iwcmd.conf.5" >"$scratch/section"
	is_item "$scratch/section" Ic "${1#*.}"
}

settings_are_there() {
	iwcmd -c /dev/null --check-config | tr -d '[]' |
		awk 'NF == 1 { section = $1 } $2 == "=" { print section "." $1 }' | each has_setting
}

# names_are_there PREFIX: for the values of one of the public enumerations.
names_are_there() {
	sed -n "s/^\t$1\([A-Z0-9_]*\),.*/\1/p" "$includedir/iwcm/types.h" | grep -vxE 'NONE|MONITOR' |
		each is_item "$manual/man7/iwcm.7" Dv
}

has_page() {
	grep -qsE "^\.F[no] $1( |$)" "$manual/man3/$1.3"
}

functions_are_there() {
	nm -D --defined-only "$libdir"/libiwcm*.so | awk '$2 == "T" { sub(/@.*/, "", $3); print $3 }' |
		each has_page
}

is_installed() {
	[[ -f $manual/man${1#* }/${1/ /.} ]]
}

references_lead_somewhere() {
	sed -En 's/.*Xr ((libiwcm|iwcm|mpa_)[^ ]* [1-8]).*/\1/p' "$manual"/man*/* | sort -u |
		each is_installed
}

# The compiler refuses a prototype that differs from the header's.
synopses_match_the_headers() {
	local page
	command -v mandoc >/dev/null || skip "no mandoc"
	for page in "$TEST_SRCDIR"/man/*.3; do
		mandoc -Tascii "$page" | sed 's/.\x08//g' |
			sed -n '/^SYNOPSIS/,/^DESCRIPTION/ { /^ /p }'
	done >"$scratch/synopses.c"
	grep -q ');$' "$scratch/synopses.c"
	"${cc[@]}" -fsyntax-only "$scratch/synopses.c"
}

# example PAGE N: the page's Nth literal block under EXAMPLES.
example() {
	awk -v wanted="$2" '
		/^\.Sh / { examples = $2 == "EXAMPLES" }
		/^\.Ed/ { inside = 0 }
		inside
		examples && /^\.Bd / { inside = ++count == wanted }' "$1" | sed 's/\\e/\\/g'
}

example_prints_what_it_says() {
	example "$1" 1 | "${cc[@]}" -xc - -o "$scratch/example" -L"$libdir" -liwcm -liwcm-mpa \
		-Wl,--allow-shlib-undefined
	start_daemon timeouts.timewait=0ms
	timeout 60 env LD_PRELOAD="$TEST_SANITIZER" LD_LIBRARY_PATH="$libdir" "$scratch/example" \
		&>"$scratch/printed"
	example "$1" 2 | diff - "$scratch/printed"
}

check "iwcmctl(1) has every command" commands_are_there
check "iwcmctl(1) has every option" iwcmctl_options_are_there
check "iwcmd(8) has every option" iwcmd_options_are_there
check "iwcmd.conf(5) has every setting" settings_are_there
check "iwcm(7) has every state" names_are_there IWCM_STATE_
check "iwcm(7) has every event" names_are_there IWCM_EVENT_
check "every exported function has a page under its name" functions_are_there
check "every reference to one of our pages leads to one" references_lead_somewhere
check "the synopses match the headers" synopses_match_the_headers
for page in "$TEST_SRCDIR"/man/*.3; do
	if grep -q '^int main' "$page"; then
		check "the example in ${page##*/} prints what it says" example_prints_what_it_says "$page"
	fi
done
