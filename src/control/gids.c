/* SPDX-License-Identifier: BSD-2-Clause */
/* A change publishes a new edition of the table, so there is no lock to take or to mend at a fork.
 */
#include "control/gids.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/lock.h"

enum {
	LOOPBACK_INTERFACE = 1, /* in every network namespace */
};

struct edition {
	struct gid_table table;
	uint64_t netns;               /* where it was read */
	const struct edition *before; /* kept, since a reader may still have it */
};

static const struct edition unread = {
	.table = { .count = 1,
	           .entries = { { .address.s6_addr = { [10] = 0xff, 0xff, 127, 0, 0, 1 },
	                          .interface = LOOPBACK_INTERFACE,
	                          .interface_name = "lo" } } },
};

static const struct edition *_Atomic current = &unread;

static int index_in(const struct gid_table *table, const struct in6_addr *gid)
{
	for (unsigned int i = 0; i < table->count; i++) {
		if (IN6_ARE_ADDR_EQUAL(&table->entries[i].address, gid))
			return (int)i;
	}
	return -1;
}

static bool is_lone_loopback(const struct gid_table *table)
{
	return table->count == 1 && address_is_loopback(&table->entries[0].address);
}

/* Makes next from next->before and what was found. Returns whether it is worth publishing. */
static bool revise(struct edition *next, const struct host_address *found, int count)
{
	const struct edition *const before = next->before;
	const bool may_replace = before == &unread ||
	                         (is_lone_loopback(&before->table) && next->netns != before->netns);
	struct gid_table *const table = &next->table;

	*table = before->table;
	if (may_replace && count > 0)
		table->count = 0;
	for (int i = 0; i < count && table->count < GID_MAX_ENTRIES; i++) {
		if (index_in(table, &found[i].address) < 0)
			table->entries[table->count++] = found[i];
	}
	/* An address may have moved, or its interface have been renamed. Its first place counts. */
	for (int i = count - 1; i >= 0; i--) {
		const int index = index_in(table, &found[i].address);

		if (index >= 0)
			table->entries[index] = found[i];
	}
	return may_replace || memcmp(table, &before->table, sizeof(*table)) != 0;
}

/* Returns whether next was published, which takes at least so many addresses. */
static bool publish(struct edition *next, int least)
{
	struct host_address found[GID_MAX_ENTRIES];
	const int count = addresses_read(found, GID_MAX_ENTRIES, &next->netns);

	next->before = current;
	while (count >= least && revise(next, found, count)) {
		const struct edition *expected = next->before;

		if (atomic_compare_exchange_strong(&current, &expected, next))
			return true;
		next->before = expected;
	}
	return false;
}

static void refresh(int least)
{
	const struct cancel_mode mode = cancel_forbid();

	tsan_hide();

	struct edition *const next = malloc(sizeof(*next));
	if (next && !publish(next, least))
		free(next);
	tsan_unhide();
	cancel_allow(mode);
}

void gids_refresh(void)
{
	refresh(0);
}

void gids_refresh_if_any(void)
{
	refresh(1);
}

void gids_prepare(void)
{
	if (current == &unread)
		gids_refresh();
}

const struct gid_table *gid_table(void)
{
	const struct edition *const edition = current;

	return &edition->table;
}

bool gid_at(unsigned int index, struct in6_addr *gid)
{
	const struct gid_table *const table = gid_table();

	*gid = index < table->count ? table->entries[index].address : in6addr_any;
	return index < table->count;
}

int gid_index_of(const struct in6_addr *gid)
{
	return index_in(gid_table(), gid);
}

bool gid_is_local(const struct in6_addr *gid)
{
	return gid_index_of(gid) >= 0 || address_is_loopback(gid) || IN6_IS_ADDR_UNSPECIFIED(gid);
}
