/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/connections/describe.h"

#include <string.h>

#include "common/clock.h"
#include "common/introduction.h"
#include "iwcmd/connections/mapper.h"

/* A loopback partner is no card. A device of release 0.1 would take auto for mss, and lose speed.
 */
static enum iwcm_fpdus fpdus_of(const struct id *id)
{
	const enum iwcm_fpdus setting = id->connections->config->fpdu_size;
	const bool may_choose =
		!cm_is_loopback(&id->node) && (!id->link || id->link->knows_features);

	return setting == IWCM_FPDUS_AUTO && !may_choose ? IWCM_FPDUS_LARGE : setting;
}

static struct iwcm_agreement describe_agreement(const struct id *id)
{
	const struct mpa_agreement *const agreement = &id->node.agreement;

	return (struct iwcm_agreement){
		.revision = (uint8_t)agreement->revision,
		.crc = agreement->crc,
		.send_markers = agreement->send_markers,
		.receive_markers = agreement->receive_markers,
		.rtr = (uint8_t)agreement->rtr,
		.role = (uint8_t)id->node.role,
		.ird = agreement->ird,
		.ord = agreement->ord,
		.first_send_wait_ms = id->connections->config->first_send_wait_ms,
		.receive_wait_ms = id->connections->config->receive_wait_ms,
		.rtr_nudge_ms =
			cm_is_loopback(&id->node) ? 0 : id->connections->config->rtr_nudge_ms,
		.timewait_ms = id->connections->config->cm.timewait_ms,
		.memory = (uint8_t)id->memory,
		.small_fpdus = (uint8_t)fpdus_of(id),
		.crc_copy = id->connections->config->crc_copy,
		.datagram_idle_s =
			(uint16_t)MIN(howmany(id->connections->config->datagram_idle_ms, MS_PER_S),
		                      (uint32_t)UINT16_MAX),
	};
}

bool id_has_crossed(const struct id *id)
{
	const struct cm_node *const node = &id->node;

	return node->cause.reason == IWCM_REASON_CROSSED ||
	       (service_is_by_hand(id->service) && node->role == IWCM_ROLE_PASSIVE &&
	        !cm_was_established(node) && node->cause.reason == IWCM_REASON_RESET);
}

bool id_has_failed(const struct id *id)
{
	return id->node.cause.status != 0 && !id_has_crossed(id);
}

void id_describe(const struct id *id, struct iwcm_id_info *info)
{
	const struct cm_node *const node = &id->node;

	memset(info, 0, sizeof(*info));
	info->number = id->number;
	info->partner = id->partner_number;
	info->age_ns = clock_now_ns() - id->born_ns;
	info->local = id->local;
	info->remote = id->remote;
	if (cm_has_agreed(node))
		info->agreement = describe_agreement(id);
	info->agreement.peer_extensions = node->peer_extensions && !node->relayed;
	info->tls = node->relayed;
	info->cause = node->cause;
	info->failed = id_has_failed(id);
	info->peer_qp_num = id->peer_qp_num;
	info->pid = (uint32_t)id->owner.pid;
	info->uid = id->owner.uid;
	info->direct_pid = (uint32_t)id->direct_pid;
	info->qp_num = node->qp.number != 0 ? node->qp.number : id->named_qp_num;
	info->service = (uint8_t)id->service;
	info->standing = (uint8_t)id->standing;
	info->portmap = (uint8_t)(id->mapper ? mapper_status(id->mapper) : node->portmap);
	info->multipath = id->multipath != NULL;
	info->named_port = id->named_port;
	info->device = node->qp.device;
	info->fault = (uint8_t)node->fault;
	info->netns = id->netns;
	info->path_migrations = id->path_migrations;
	info->state = (uint8_t)node->state;
	info->role = (uint8_t)node->role;
	memcpy(info->comm, id->owner.comm, sizeof(info->comm));
}

void id_compose_event(const struct id *id, const struct cm_actions *actions,
                      struct iwcm_abi_event *event)
{
	const struct cm_node *const node = &id->node;
	const struct mpa_frame *const peer = &node->peer_frame;

	*event = (struct iwcm_abi_event){
		.handle = id->handle,
		.type = (uint16_t)actions->event,
		.flags = actions->todo & CM_DO_HAND_OFF ? IWCM_ABI_EVENT_HAS_SOCKET : 0,
		.peer_ird = peer->enhanced ? peer->ird : IWCM_DEPTH_UNSTATED,
		.peer_ord = peer->enhanced ? peer->ord : IWCM_DEPTH_UNSTATED,
		.private_data_limit = (uint16_t)mpa_private_data_limit(peer->enhanced),
		.private_data_len = actions->event_has_data ? node->private_data_len : 0,
	};
	id_describe(id, &event->info);
	memcpy(event->private_data, node->private_data, event->private_data_len);
}
