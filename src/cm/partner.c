/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Loopback partners: the two ends of a connection that are both nodes of ours. They talk real TCP
 * like any others. Being paired lets each learn why the other failed, and lets them share memory.
 */
#include "cm/step.h"

#include <assert.h>

static void pair(struct cm_node *one, struct cm_node *other)
{
	assert(!one->partner && !other->partner && one->role != other->role);
	one->partner = other;
	other->partner = one;
	one->pairing = other->pairing = CM_PAIRED;
}

void cm_partner_stop_dialling(struct cm_node *node)
{
	if (node->pairing != CM_DIALLING)
		return;
	HASH_DELETE(by_tuple, node->cm->dialling, node);
	node->pairing = CM_UNPAIRED;
}

struct cm_node *cm_partner_dialler(const struct cm *cm, const struct cm_tuple *tuple)
{
	struct cm_node *active;

	HASH_FIND(by_tuple, cm->dialling, tuple, sizeof(*tuple), active);
	return active;
}

void cm_partner_dialled(struct cm_node *active, const struct cm_tuple *tuple)
{
	struct cm_node *const earlier = cm_partner_dialler(active->cm, tuple);

	/* The kernel has used the tuple again, so the earlier node's connection is gone. */
	if (earlier)
		cm_partner_stop_dialling(earlier);
	/* This is a new TCP connection, so a partner from an earlier try is not its other end. */
	cm_partner_leave(active);
	active->peer_extensions = false;
	active->partner_reason = IWCM_REASON_NONE;
	active->tuple = *tuple;
	HASH_ADD(by_tuple, active->cm->dialling, tuple, sizeof(*tuple), active);
	/* If memory has run out the two ends still connect, as if they were on two hosts. */
	active->pairing = HASH_ADDED(active->by_tuple) ? CM_DIALLING : CM_UNPAIRED;
}

void cm_partner_find(struct cm_node *child, const struct cm_tuple *tuple)
{
	struct cm_node *const active = cm_partner_dialler(child->cm, tuple);

	if (!active)
		return;
	cm_partner_stop_dialling(active);
	pair(active, child);
	child->peer_extensions = active->flags & IWCM_CONN_EXTENSIONS;
}

bool cm_partners_share(const struct cm_node *one, const struct cm_node *other)
{
	return one->cm->settings->loopback_data == CM_LOOPBACK_SHM &&
	       (one->flags & other->flags & CM_RING_FORMATS) && !one->relayed && !other->relayed;
}

static void stop_rejoining(struct cm_node *node)
{
	if (node->pairing != CM_REJOINING)
		return;
	HASH_DELETE(by_tuple, node->cm->rejoining, node);
	node->pairing = CM_PAIRED;
}

void cm_partner_rejoin(struct cm_node *node, const struct cm_tuple *tuple)
{
	struct cm_node *other;

	assert(node->restored && node->pairing == CM_PAIRED);
	HASH_FIND(by_tuple, node->cm->rejoining, tuple, sizeof(*tuple), other);
	if (!other) {
		node->tuple = *tuple;
		HASH_ADD(by_tuple, node->cm->rejoining, tuple, sizeof(*tuple), node);
		if (HASH_ADDED(node->by_tuple))
			node->pairing = CM_REJOINING;
	} else if (other->role != node->role) {
		stop_rejoining(other);
		pair(node, other);
	}
}

void cm_partner_leave(struct cm_node *node)
{
	cm_partner_stop_dialling(node);
	stop_rejoining(node);
	if (node->partner)
		node->partner->partner = NULL;
	node->partner = NULL;
}
