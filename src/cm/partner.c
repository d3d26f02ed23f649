/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Loopback partners: the two ends of a connection that are both nodes of ours. They talk real TCP
 * like any others. The link lets each learn why the other failed, and lets their data go round TCP.
 */
#include "cm/step.h"

void cm_partner_stop_dialling(struct cm_node *node)
{
	if (!node->dialling)
		return;
	HASH_DELETE(by_tuple, node->cm->dialling, node);
	node->dialling = false;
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

	/* The kernel has given its tuple away, so that one's connection is gone. */
	if (earlier)
		cm_partner_stop_dialling(earlier);
	cm_partner_stop_dialling(active);
	/* Whatever an earlier try has met is not at the other end of this one. */
	cm_partner_unlink(active);
	active->loopback = active->peer_extensions = false;
	active->partner_reason = IWCM_REASON_NONE;
	active->tuple = *tuple;
	HASH_ADD(by_tuple, active->cm->dialling, tuple, sizeof(*tuple), active);
	/* Without memory the two still connect, as strangers. */
	active->dialling = HASH_ADDED(active->by_tuple);
}

void cm_partner_find(struct cm_node *child, const struct cm_tuple *tuple)
{
	struct cm_node *const active = cm_partner_dialler(child->cm, tuple);

	if (!active)
		return;
	cm_partner_stop_dialling(active);
	active->partner = child;
	child->partner = active;
	child->peer_extensions = active->extensions;
	active->loopback = child->loopback = true;
}

bool cm_partners_share(const struct cm_node *one, const struct cm_node *other)
{
	return one->cm->settings->loopback_data == CM_LOOPBACK_SHM &&
	       (one->ring_formats & other->ring_formats) && !one->relayed && !other->relayed;
}

static void stop_being_single(struct cm_node *node)
{
	if (node->single)
		HASH_DELETE(by_tuple, node->cm->singles, node);
	node->single = false;
}

void cm_partner_rejoin(struct cm_node *node, const struct cm_tuple *tuple)
{
	struct cm_node *other;

	HASH_FIND(by_tuple, node->cm->singles, tuple, sizeof(*tuple), other);
	if (!other) {
		node->tuple = *tuple;
		HASH_ADD(by_tuple, node->cm->singles, tuple, sizeof(*tuple), node);
		node->single = HASH_ADDED(node->by_tuple);
	} else if (other->role != node->role) {
		stop_being_single(other);
		other->partner = node;
		node->partner = other;
	}
}

void cm_partner_unlink(struct cm_node *node)
{
	stop_being_single(node);
	if (node->partner)
		node->partner->partner = NULL;
	node->partner = NULL;
}
