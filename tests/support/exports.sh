# shellcheck shell=bash
# A function that the device does not export goes to the stock library, which crashes on our objects.

functions_of() {
	nm -D --defined-only "$1" | awk '$2 == "T" { sub(/@.*/, ""); print $3 }' | sort -u
}

# The stock functions that take none of our objects: words and rates, sysfs, fork, and the interface
# of providers.
left_to_stock='_str$|rate|^ibv_copy_|sysfs|fork|^ibv_cmd_|^_*verbs_|ioctl|^ibv_register_driver$'
left_to_stock+='|^ibv_dmabuf_heap_'

# exports_cover DIRECTORY: that of a stock libibverbs.
exports_cover() {
	functions_of "$1/libibverbs.so.1" | grep -vE "$left_to_stock" >theirs
	grep -qx ibv_create_qp theirs
	functions_of "$TEST_STAGE$TEST_LIBDIR/iwcm/libiwcm-verbs.so" | comm -13 - theirs >missing
	cat missing
	[[ ! -s missing ]]
}
