/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/qp_number.h"

#include <stdlib.h>

#include "common/addr.h"
#include "common/introduction.h"
#include "control/alarm.h"
#include "control/link.h"
#include "control/verbose.h"

enum {
	BLOCK_LEN = 1 << QP_INDEX_BITS,
	MULTICAST_QP_NUM = IWCM_QP_NUM_LIMIT - 1,
	OUTAGE_PAUSE_MS = 100,
	PORT_TRIES = 32, /* another network namespace may have leased the one that we get */
};

/* The numbers that go with one port. */
struct block {
	struct link_user link; /* bound to that port, unless its listener has been ended */
	uint32_t first;
	void (*on_request)(const struct iwcm_event *event); /* NULL unless it listens */
	struct alarm retry; /* while it waits for a daemon to do so */
};

static struct numbered_endpoint *qps;

static struct {
	struct block **all;
	size_t count;
	unsigned int generation; /* of the link that they are leased on */
	uint64_t cursor;         /* counts through all their numbers, round and round */
} blocks;

struct numbered_endpoint *qp_number_first(void)
{
	return qps;
}

struct numbered_endpoint *qp_number_find(uint32_t number)
{
	struct numbered_endpoint *qp;

	HASH_FIND(hh, qps, &number, sizeof(number), qp);
	return qp;
}

static void on_event(struct link_user *user, const struct iwcm_event *event)
{
	struct block *const block = CONTAINER_OF(user, struct block, link);

	if (event->type == IWCM_EVENT_CONNECT_REQUEST) {
		block->on_request(event);
	} else if (event->id == user->handle) {
		verbose_listener_gone(&event->info.local, &event->info.cause);
		link_remove(user);
		block->on_request = NULL;
	}
}

/* Binds the block's port on all addresses, or any port if it has none. 0 or a negative errno. */
static int bind_port(struct block *block)
{
	union iwcm_addr address =
		addr_from_v6(&in6addr_any, (uint16_t)(block->first >> QP_INDEX_BITS));
	int error = link_add(&block->link);

	if (error)
		return error;
	iwcm_set_option(link_channel(), block->link.handle, IWCM_OPTION_V6ONLY, false);
	iwcm_set_option(link_channel(), block->link.handle, IWCM_OPTION_QP_PORT, true);
	error = iwcm_bind(link_channel(), block->link.handle, &address.sa, &address) ? -errno : 0;
	if (error == -EAFNOSUPPORT) {
		address.sa.sa_family = AF_INET;
		error = iwcm_bind(link_channel(), block->link.handle, &address.sa, &address)
		                ? -errno
		                : 0;
	}
	if (error)
		link_remove(&block->link);
	else
		block->first = (uint32_t)addr_port(&address) << QP_INDEX_BITS;
	return error;
}

static int take_port(struct block *block)
{
	int error = bind_port(block);

	if (!error && iwcm_lease_qp_numbers(link_channel(), &block->first) != 0) {
		error = -errno;
		link_remove(&block->link);
	}
	return error;
}

/* In a forked child, our parent may still hold a block. Its QPs then work only with rdma_cm. */
static int renew_blocks(void)
{
	const int error = link_open();
	size_t kept = 0;

	if (error || blocks.generation == link_generation())
		return error;
	for (size_t i = 0; i < blocks.count; i++) {
		blocks.all[i]->on_request = NULL;
		if (take_port(blocks.all[i]) == 0)
			blocks.all[kept++] = blocks.all[i];
		else
			free(blocks.all[i]);
	}
	blocks.count = kept;
	blocks.generation = link_generation();
	return 0;
}

static int add_block(void)
{
	struct block **const all =
		reallocarray(blocks.all, blocks.count + 1, sizeof(struct block *));
	struct block *const block = all ? malloc(sizeof(*block)) : NULL;
	int error = block ? -EADDRINUSE : -ENOMEM;

	if (all)
		blocks.all = all;
	for (int i = 0; i < PORT_TRIES && error == -EADDRINUSE; i++) {
		*block = (struct block){ .link.on_event = on_event };
		error = take_port(block);
	}
	if (error) {
		free(block);
		return error == -ENOSPC || error == -EADDRINUSE ? -ENOMEM : error;
	}
	all[blocks.count] = block;
	blocks.cursor = blocks.count++ * BLOCK_LEN;
	return 0;
}

int qp_number_give(struct numbered_endpoint *qp)
{
	uint32_t *const number = &qp->endpoint.qp.number;
	int error = renew_blocks();

	if (error)
		return error;
	/* Keep half of the numbers free, so that one is found quickly and none is reused soon. */
	while (!error && HASH_CNT(hh, qps) >= blocks.count * BLOCK_LEN / 2)
		error = add_block();
	verbose_limit("cannot make a QP", -error, IWCM_REASON_TOO_MANY_LEASES);
	if (error)
		return error;
	do {
		const uint64_t next = blocks.cursor++;

		*number = blocks.all[next / BLOCK_LEN % blocks.count]->first +
		          (uint32_t)(next % BLOCK_LEN);
	} while (*number == MULTICAST_QP_NUM || qp_number_find(*number));
	HASH_ADD(hh, qps, endpoint.qp.number, sizeof(uint32_t), qp);
	return HASH_ADDED(qp->hh) ? 0 : -ENOMEM;
}

void qp_number_take_back(struct numbered_endpoint *qp)
{
	HASH_DELETE(hh, qps, qp);
}

/* A card needs no daemon, so the lack of one fails no call. Peers keep trying meanwhile. */
static int start_listening(struct block *block)
{
	int error = block->link.handle ? 0 : bind_port(block);

	if (!error && iwcm_listen(link_channel(), block->link.handle, 0) != 0) {
		error = -errno;
		verbose_limit("cannot listen for a QP's peer", -error, IWCM_REASON_TOO_MANY_IDS);
		link_remove(&block->link); /* the failure has closed its socket */
		bind_port(block);
	}
	if (error == -ENOTCONN) {
		alarm_set(&block->retry, OUTAGE_PAUSE_MS);
		return 0;
	}
	if (error)
		block->on_request = NULL;
	return error;
}

static void on_retry(struct alarm *alarm)
{
	start_listening(CONTAINER_OF(alarm, struct block, retry));
}

static int listen_at(struct block *block, void (*on_request)(const struct iwcm_event *event))
{
	if (block->on_request)
		return 0;
	block->on_request = on_request;
	block->retry.ring = on_retry;
	return start_listening(block);
}

int qp_number_listen(uint32_t number, void (*on_request)(const struct iwcm_event *event))
{
	const int error = renew_blocks();

	for (size_t i = 0; !error && i < blocks.count; i++) {
		if (blocks.all[i]->first == number - number % BLOCK_LEN)
			return listen_at(blocks.all[i], on_request);
	}
	return error ? error : -EADDRINUSE;
}
