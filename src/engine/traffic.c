/* SPDX-License-Identifier: BSD-2-Clause */
#include "engine/traffic.h"

#include <string.h>

#include "common/traffic.h"
#include "engine/grants.h"

enum {
	MANY_ITEMS = 16384,
};

struct report traffic_report;

static struct traffic_item *_Atomic items;
static atomic_uint item_count;

static void push(struct traffic_item *item)
{
	item->next = items;
	while (!atomic_compare_exchange_weak(&items, &item->next, item))
		continue;
	item_count++;
	reports_add(&traffic_report);
}

static void collect(struct endpoint *endpoint)
{
	struct qp *const qp = &endpoint->qp;
	struct iwcm_traffic *const counted = &endpoint->counted;
	const struct iwcm_traffic news = {
		.bytes_sent = endpoint->conn.traffic.bytes_sent,
		.bytes_received = endpoint->conn.traffic.bytes_received,
		.dropped = qp->responder.dropped,
		.requests = wq_successes(&qp->sq) - counted->requests,
		.receives = wq_successes(&qp->rq) - counted->receives,
	};
	struct traffic_item *const item =
		memcmp(&news, &(struct iwcm_traffic){ 0 }, sizeof(news)) != 0
			? malloc(sizeof(*item))
			: NULL;

	if (!item)
		return;
	*item = (struct traffic_item){ NULL, qp->label.handle, { qp->label.id_number, news } };
	traffic_add(counted, &news);
	endpoint->conn.traffic = (struct iwcm_traffic){ 0 };
	qp->responder.dropped = 0;
	push(item);
}

/* A UD QP has no timer of its own to be collected by, so its paths bring it along. */
SLOW_PATH void traffic_collect(struct endpoint *endpoint)
{
	grants_count(endpoint);
	collect(endpoint);
	if (endpoint->anchor != &endpoint->member)
		collect(CONTAINER_OF(endpoint->anchor, struct endpoint, member));
}

void traffic_collect_in_passing(struct endpoint *endpoint)
{
	if (item_count < MANY_ITEMS)
		traffic_collect(endpoint);
}

void traffic_drain(void (*deliver)(const struct traffic_item *item))
{
	for (struct traffic_item *next = atomic_exchange(&items, NULL); next; item_count--) {
		struct traffic_item *const item = next;

		next = item->next;
		if (deliver)
			deliver(item);
		free(item);
	}
}
