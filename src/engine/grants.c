/* SPDX-License-Identifier: BSD-2-Clause */
#include "engine/grants.h"

#include <errno.h>

#include "engine/reach.h"

/* Nothing on the board is believed but the counts, so this has a copy of what was granted. */
struct grants {
	struct endpoint *endpoint;
	struct board *board;
	pid_t initiator;
	bool is_possible;
	uint32_t wishes;
	uint64_t last_serial;
	uint64_t bytes_written;
	uint64_t bytes_read;
	struct {
		bool is_live;
		uint32_t key;
	} slots[BOARD_GRANTS];
	LIST_ENTRY(grants) siblings;
};

static struct lock lock = LOCK_INITIALIZER; /* for the list, and all slots */
static LIST_HEAD(, grants) all;
static atomic_uint live_count;

static void revoke_slot(struct grants *grants, size_t slot)
{
	if (!grants->slots[slot].is_live)
		return;
	grants->board->grants[slot].serial = 0;
	reach_call_off(grants->initiator, grants->board);
	grants->slots[slot].is_live = false;
	live_count--;
}

/* A key that is being granted just now is counted already, and is found once that is done. */
static void revoke_everywhere(const uint32_t *only_key)
{
	struct grants *grants;

	if (live_count == 0)
		return;
	lock_take(&lock);
	LIST_FOREACH(grants, &all, siblings) {
		for (size_t slot = 0; slot < BOARD_GRANTS; slot++) {
			if (!only_key || grants->slots[slot].key == *only_key)
				revoke_slot(grants, slot);
		}
	}
	lock_release(&lock);
}

void grants_revoke_key(uint32_t key)
{
	revoke_everywhere(&key);
}

void grants_note_new_peer(void)
{
	revoke_everywhere(NULL);
}

void grants_revoke_all(struct endpoint *endpoint)
{
	if (!endpoint->grants)
		return;
	lock_take(&lock);
	for (size_t slot = 0; slot < BOARD_GRANTS; slot++)
		revoke_slot(endpoint->grants, slot);
	lock_release(&lock);
}

/* We have to be able to see what its threads are doing, in order to take a grant back. */
static struct grants *meet(struct endpoint *endpoint, struct board *board)
{
	struct grants *const grants = calloc(1, sizeof(*grants));
	const int saved_errno = errno;

	if (!grants)
		return NULL;
	grants->endpoint = endpoint;
	grants->board = board;
	grants->initiator = endpoint->conn.peer_pid;
	grants->is_possible = reach_guard() != 0 && reach_sees_processes() &&
	                      reach_probe(grants->initiator, board->initiators_guard) == 0;
	errno = saved_errno;
	if (grants->is_possible)
		board->targets_guard = reach_guard();
	lock_take(&lock);
	LIST_INSERT_HEAD(&all, grants, siblings);
	lock_release(&lock);
	return grants;
}

static bool has_key(const struct grants *grants, uint32_t key)
{
	for (size_t slot = 0; slot < BOARD_GRANTS; slot++) {
		if (grants->slots[slot].is_live && grants->slots[slot].key == key)
			return true;
	}
	return false;
}

/* The oldest makes room. */
static void publish(struct grants *grants, uint32_t key, const struct region_spec *spec)
{
	const size_t slot = ++grants->last_serial % BOARD_GRANTS;
	struct grant *const grant = &grants->board->grants[slot];

	revoke_slot(grants, slot);
	grants->slots[slot].is_live = true;
	grants->slots[slot].key = key;
	live_count++;
	grant->key = key;
	grant->access = spec->access;
	grant->address = spec->address;
	grant->len = spec->len;
	grant->memory = (uintptr_t)spec->memory;
	grant->serial = grants->last_serial;
}

static SLOW_PATH void grant_wish(struct endpoint *endpoint, struct board *board)
{
	struct grants *const grants = endpoint->grants ? endpoint->grants : meet(endpoint, board);
	struct region_spec spec;

	endpoint->grants = grants;
	if (!grants)
		return;
	grants->wishes = board->wishes;

	const uint32_t key = board->wanted_key;
	lock_take(&lock);
	live_count++;
	if (grants->is_possible && !has_key(grants, key) &&
	    qp_describe_grant(&endpoint->qp, key, &spec))
		publish(grants, key, &spec);
	live_count--;
	lock_release(&lock);
}

void grants_follow(struct endpoint *endpoint)
{
	struct board *const board = carrier_peers_board(endpoint->conn.carrier);

	if (!qp_may_grant(&endpoint->qp) || endpoint->conn.rx == RX_CLOSED)
		grants_revoke_all(endpoint);
	else if (board->wishes != (endpoint->grants ? endpoint->grants->wishes : 0))
		grant_wish(endpoint, board);
}

void grants_count(struct endpoint *endpoint)
{
	struct grants *const grants = endpoint->grants;

	if (!grants)
		return;

	const uint64_t written = grants->board->bytes_written;
	const uint64_t read = grants->board->bytes_read;
	endpoint->conn.traffic.bytes_received += written - grants->bytes_written;
	endpoint->conn.traffic.bytes_sent += read - grants->bytes_read;
	grants->bytes_written = written;
	grants->bytes_read = read;
}

static void forget(struct grants *grants)
{
	grants->endpoint->grants = NULL;
	LIST_REMOVE(grants, siblings);
	free(grants);
}

void grants_close(struct endpoint *endpoint)
{
	if (!endpoint->grants)
		return;
	grants_revoke_all(endpoint);
	grants_count(endpoint);
	lock_take(&lock);
	forget(endpoint->grants);
	lock_release(&lock);
}

void grants_before_fork(void)
{
	lock_take(&lock);
}

/* The grants are for the parent's memory, and a child does not even have the boards. */
void grants_after_fork(bool in_child)
{
	if (in_child) {
		for (struct grants *next = LIST_FIRST(&all); next;) {
			struct grants *const grants = next;

			next = LIST_NEXT(grants, siblings);
			forget(grants);
		}
		live_count = 0;
		reach_after_fork();
	}
	lock_release(&lock);
}
