# shellcheck shell=bash
# Programs from conda-forge, by way of a cache.

# update_cache DIRECTORY PACKAGE...: a copy is good for a week, and after that for as long as no newer
# one can be had.
update_cache() {
	local cache=$1 fresh
	[[ -z $(find "$cache/fetched" -mtime -7 2>/dev/null || true) ]] || return 0
	fresh=$(mktemp -d "$cache.XXXXXX")
	if timeout 600 micromamba create -y -q -p "$fresh/prefix" --override-channels -c conda-forge "${@:2}"; then
		touch "$fresh/prefix/fetched"
		rm -rf "$cache"
		mv "$fresh/prefix" "$cache"
	fi
	rm -rf "$fresh"
}

# install_from_conda DIRECTORY PACKAGE...: the programs run as a user who may not be able to read the
# cache, so they are copied. The cache has the directory's last name.
install_from_conda() {
	local cache=${XDG_CACHE_HOME:-$HOME/.cache}/iwcm/${1##*/}
	mkdir -p "${cache%/*}"
	(
		flock 9
		update_cache "$cache" "${@:2}"
		cp -a "$cache" "$1"
	) 9>"$cache.lock"
	chmod -R a+rX "$1"
}
