/* SPDX-License-Identifier: BSD-2-Clause */
#include "tap/keys.h"

#include <inttypes.h>

#include "tap/words.h"

enum {
	REMOVALS_KEPT = 1024,
};

static _Atomic uint32_t removed[REMOVALS_KEPT];
static atomic_uint removal_count;

void keys_note_removal(uint32_t key)
{
	if (say_is_on())
		removed[removal_count++ % REMOVALS_KEPT] = key;
}

static bool was_removed(uint32_t key)
{
	for (size_t i = 0; i < ARRAY_LEN(removed); i++) {
		if (removed[i] == key)
			return true;
	}
	return false;
}

static struct phrase diagnose_unknown_key(const struct region_table *table, uint32_t key)
{
	if (key == 0)
		return phrase("has a key that was never set");
	if (region_find(table, __builtin_bswap32(key)))
		return phrase("has its key's bytes swapped: the region has 0x%x",
		              __builtin_bswap32(key));
	return phrase(was_removed(key) ? "has the key of a region that has been deregistered"
	                               : "has a key that names no region");
}

static struct phrase diagnose_bounds(const struct region_spec *spec, uint64_t address, uint64_t len)
{
	const uint64_t offset = address - spec->address;

	if (address < spec->address && address < spec->len)
		return phrase(
			"has an offset in place of an address: its region starts at 0x%" PRIx64,
			spec->address);
	if (address < spec->address)
		return phrase("starts %" PRIu64 " bytes before its region",
		              spec->address - address);
	if (offset >= spec->len)
		return phrase("starts %" PRIu64 " bytes past the end of its region of %" PRIu64
		              " at 0x%" PRIx64,
		              offset - spec->len, spec->len, spec->address);
	return phrase("ends %" PRIu64 " bytes past its region of %" PRIu64,
	              len - (spec->len - offset), spec->len);
}

struct phrase diagnose_local_access(const struct key_space *keys, uint32_t key, uint64_t address,
                                    uint64_t len, unsigned int rights)
{
	const struct region *const region = region_find(keys->regions, key);

	if (!region)
		return diagnose_unknown_key(keys->regions, key);
	switch (region_check(&region->spec, keys->pd, address, len, rights)) {
	case REGION_GRANTED:
		return (struct phrase){ "" };
	case REGION_FOREIGN:
		return phrase("has the key of a region in another protection domain");
	case REGION_NO_RIGHT:
		return phrase("needs %s, which its region was registered without",
		              access_name(rights & ~region->spec.access));
	default:
		return diagnose_bounds(&region->spec, address, len);
	}
}

static struct phrase diagnose_window(const struct qp *qp, const struct ibv_sge *range,
                                     unsigned int right)
{
	uint8_t *memory;

	switch (window_map(&qp->windows, range, right, &memory)) {
	case REGION_GRANTED:
		return (struct phrase){ "" };
	case REGION_BAD_KEY:
		return phrase("names a window that is not bound, or is bound with another key");
	case REGION_FOREIGN:
		return phrase("names a window of another QP or protection domain");
	case REGION_NO_RIGHT:
		return phrase("needs %s, which its window was bound without", access_name(right));
	default:
		return phrase("lies outside its window");
	}
}

struct phrase diagnose_peers_access(const struct qp *qp, const struct ibv_sge *range,
                                    unsigned int right)
{
	const struct key_space *const keys = &qp->config.keys;
	const struct region *const region = region_find(keys->regions, range->lkey);

	if (qp->rules != RULES_IWARP && !(qp->attr.qp_access_flags & right))
		return phrase("needs %s in this QP's qp_access_flags", access_name(right));
	if (region && region->invalidated)
		return phrase("has a key that a peer has invalidated");
	if (key_table_find(&keys->regions->windows, range->lkey >> KEY_TAG_BITS))
		return diagnose_window(qp, range, right);
	return diagnose_local_access(keys, range->lkey, range->addr, range->length, right);
}
