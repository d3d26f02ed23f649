/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/window.h"

#include <assert.h>
#include <errno.h>

#include "common/lines.h"

struct binding {
	uint32_t key;
	struct region *region;           /* which it holds; NULL if the window is unbound */
	const struct window_user *owner; /* of one of type 2 that is bound */
	struct region_spec spec;
};

/* Its binding is read while other threads may change it, so a reader checks the version after. */
struct window {
	struct keyed name; /* its keys without their tag */
	enum ibv_mw_type type;
	const void *pd;
	_Atomic uint64_t version; /* odd during a change */

	_Atomic uint32_t key;
	atomic_uint access;
	struct region *_Atomic region;
	const struct window_user *_Atomic owner;
	uint8_t *_Atomic memory;
	_Atomic uint64_t address;
	_Atomic uint64_t len;
};

static struct window *find(const struct region_table *table, uint32_t key)
{
	return key_table_find(&table->windows, key >> KEY_TAG_BITS);
}

static bool shares_keys_with_region(const struct region_table *table, uint32_t key)
{
	for (uint32_t tag = 0; tag <= KEY_TAG_MASK; tag++) {
		if (region_find(table, window_retag(key, tag)))
			return true;
	}
	return false;
}

int window_add(struct region_table *table, uint32_t key, const void *pd, enum ibv_mw_type type)
{
	assert(type == IBV_MW_TYPE_1 || type == IBV_MW_TYPE_2);
	if (shares_keys_with_region(table, key))
		return EEXIST;

	struct window *const window = lines_zalloc(sizeof(*window));
	if (!window)
		return ENOMEM;
	window->name.key = key >> KEY_TAG_BITS;
	window->type = type;
	window->pd = pd;
	atomic_init(&window->key, key);

	const int error = key_table_add(&table->windows, &window->name, table->quiesce);
	if (error)
		free(window);
	return error;
}

void window_remove(struct region_table *table, uint32_t key)
{
	struct window *const window = find(table, key);

	key_table_remove(&table->windows, window->name.key, table->quiesce);
	if (window->region)
		region_release(window->region);
	free(window);
}

/* Returns false if a change has got in the way. */
static bool read_binding(const struct window *window, struct binding *binding)
{
	const uint64_t version = window->version;

	*binding = (struct binding){
		.key = window->key,
		.region = window->region,
		.owner = window->owner,
		.spec = { window->pd, window->memory, window->address, window->len,
		          window->access },
	};
	return version % 2 == 0 && window->version == version;
}

#define PUBLISH(atomic, value) atomic_store_explicit(&(atomic), value, memory_order_release)

/* Returns false, with nothing done, if another change has begun since that version. */
static bool change_binding(struct window *window, uint64_t version, const struct binding *binding)
{
	if (version % 2 == 1 ||
	    !atomic_compare_exchange_strong(&window->version, &version, version + 1))
		return false;

	struct region *const earlier = window->region;
	PUBLISH(window->key, binding->key);
	PUBLISH(window->region, binding->region);
	PUBLISH(window->owner, binding->owner);
	PUBLISH(window->memory, binding->spec.memory);
	PUBLISH(window->address, binding->spec.address);
	PUBLISH(window->len, binding->spec.len);
	PUBLISH(window->access, binding->spec.access);
	PUBLISH(window->version, version + 2);
	if (earlier)
		region_release(earlier);
	return true;
}

static bool region_allows(const struct region_spec *spec, const void *pd,
                          const struct window_request *request)
{
	return region_check(spec, pd, request->address, request->len, window_needs(request)) ==
	       REGION_GRANTED;
}

/* Fills in a binding's region, which it holds, and its spec. Returns false if that is refused. */
static bool take_region(const struct window_user *user, const struct window_request *request,
                        struct binding *binding)
{
	struct region *const region = region_find(user->table, request->region_key);

	if (!region || !region_allows(&region->spec, user->pd, request) || !region_hold(region))
		return false;
	binding->region = region;
	binding->spec = (struct region_spec){
		.memory = region->spec.memory + (request->address - region->spec.address),
		.address = request->access & IBV_ACCESS_ZERO_BASED ? 0 : request->address,
		.len = request->len,
		.access = request->access & REGION_REMOTE_ACCESS,
	};
	return true;
}

static enum bind_outcome bind_type_1(const struct window_user *user, struct window *window,
                                     uint32_t key, const struct window_request *request)
{
	struct binding binding = { .key = key };

	if (request->len > 0 && !take_region(user, request, &binding))
		return BIND_REFUSED;
	/* If another QP is binding it just now, ours counts as the earlier of the two. */
	if (!change_binding(window, window->version, &binding) && binding.region)
		region_release(binding.region);
	return BIND_DONE_AFTER_QUIESCE;
}

static enum bind_outcome bind_type_2(struct window_user *user, struct window *window, uint32_t key,
                                     const struct window_request *request)
{
	struct binding binding = { .key = key, .owner = user };
	const uint64_t version = window->version;

	if (window->region || request->len == 0 || !take_region(user, request, &binding))
		return BIND_REFUSED;
	if (!change_binding(window, version, &binding)) {
		region_release(binding.region);
		return BIND_REFUSED;
	}
	user->bound++;
	return BIND_DONE;
}

enum bind_outcome window_bind(struct window_user *user, uint32_t key,
                              const struct window_request *request)
{
	struct window *const window = find(user->table, key);

	if (!window || window->pd != user->pd)
		return BIND_REFUSED;
	return window->type == IBV_MW_TYPE_1 ? bind_type_1(user, window, key, request)
	                                     : bind_type_2(user, window, key, request);
}

/* Nobody else changes a window that has an owner. */
static void unbind(struct window_user *owner, struct window *window)
{
	assert(window->owner == owner && window->version % 2 == 0);
	change_binding(window, window->version, &(struct binding){ .key = window->key });
	owner->bound--;
}

SLOW_PATH bool window_invalidate_for_peer(struct window_user *user, uint32_t key)
{
	struct window *const window = find(user->table, key);

	if (!window || window->owner != user || window->key != key)
		return false;
	unbind(user, window);
	return true;
}

bool window_invalidate(struct window_user *user, uint32_t key)
{
	const struct window *const window = find(user->table, key);

	if (!window || window->type != IBV_MW_TYPE_2 || window->pd != user->pd)
		return false;
	return window->region ? window_invalidate_for_peer(user, key) : window->key == key;
}

void window_invalidate_all(struct window_user *user)
{
	const struct key_slots *const slots = user->bound > 0 ? user->table->windows.slots : NULL;

	for (uint32_t i = 0; slots && user->bound > 0 && i <= slots->mask; i++) {
		struct window *const window = (void *)slots->at[i];

		if (window && window->owner == user)
			unbind(user, window);
	}
	user->bound = 0;
}

enum region_verdict window_map(const struct window_user *user, const struct ibv_sge *range,
                               unsigned int right, uint8_t **memory)
{
	const struct window *const window = find(user->table, range->lkey);
	struct binding binding;

	if (!window || !read_binding(window, &binding) || !binding.region ||
	    binding.key != range->lkey)
		return REGION_BAD_KEY;
	if (binding.owner && binding.owner != user)
		return REGION_FOREIGN;
	return region_map_spec(&binding.spec, user->pd, range, right, memory);
}
