/* SPDX-License-Identifier: BSD-2-Clause */
/* The transitions that make a connection, or turn one down. */
#include "cm/step.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

#include "common/introduction.h"
#include "common/util.h"

static_assert((int)IWCM_RTR_SEND == MPA_RTR_SEND && (int)IWCM_RTR_WRITE == MPA_RTR_WRITE &&
                      (int)IWCM_RTR_READ == MPA_RTR_READ,
              "RTR sets pass between the ABI and MPA as they are");

enum {
	REFUSED_RETRY_MS = 100,
	REFUSED_PAUSE_MS = 10,
	MAX_REFUSED_PAUSE_MS = 250,
	REJECT_FIN_DELAY_MS = 200,
};

static void keep_private_data(struct cm_node *node, const uint8_t *data, uint16_t len)
{
	if (len > 0)
		memcpy(node->private_data, data, len);
	node->private_data_len = len;
}

static void keep_peer_frame(struct cm_node *node, const struct mpa_frame *frame)
{
	keep_private_data(node, frame->private_data, frame->private_data_len);
	node->peer_frame = *frame;
	node->peer_frame.private_data = NULL;
}

/* A device says why it rejects, where a program's private data is its own business. */
static enum iwcm_reason reason_of_reject(const uint8_t *data, uint16_t len)
{
	struct introduction introduction;

	introduction_decode(data, len, &introduction);
	return introduction.reason != IWCM_REASON_NONE ? introduction.reason : IWCM_REASON_REJECTED;
}

static bool choose(bool setting, uint32_t flags, enum iwcm_conn_flags on, enum iwcm_conn_flags off)
{
	return (flags & on) || (setting && !(flags & off));
}

static void take_params(struct cm_node *node, const struct iwcm_abi_params *params)
{
	const struct cm_settings *const settings = node->cm->settings;

	node->offer = (struct mpa_offer){
		.revision = params->revision ? params->revision : settings->revision,
		.crc = choose(settings->crc, params->flags, IWCM_CONN_CRC, IWCM_CONN_NO_CRC),
		.markers = choose(settings->markers, params->flags, IWCM_CONN_MARKERS,
		                  IWCM_CONN_NO_MARKERS),
		.rtr_set = params->rtr_set,
		.ird = params->ird,
		.ord = params->ord,
		.max_ird = params->max_ird,
	};
	node->flags = params->flags;
	if (node->partner)
		node->partner->peer_extensions = node->flags & IWCM_CONN_EXTENSIONS;
}

static void send_frame(struct cm_step *step, struct mpa_frame frame, const uint8_t *data,
                       uint16_t len)
{
	frame.private_data = data;
	frame.private_data_len = len;
	step->out->send_len = mpa_frame_encode(&frame, step->out->send);
	step->out->todo |= CM_DO_SEND;
}

static void hand_off(struct cm_step *step)
{
	assert(step->node->progress == CM_SETTING_UP && step->node->owner == CM_OWNER_EVENTS);
	step->node->progress = CM_AGREED;
	step->node->owner = CM_OWNER_READS;
	step->out->todo |= CM_DO_HAND_OFF;
}

static enum iwcm_state refuse(struct cm_step *step, int error)
{
	step->refusal = -error;
	return step->node->state;
}

enum iwcm_state cm_establish(struct cm_step *step)
{
	assert(step->node->progress == CM_AGREED);
	step->node->progress = CM_ESTABLISHED;
	step->node->deadline_ns = NEVER;
	if (step->node->over_pair)
		step->node->role = IWCM_ROLE_BY_HAND;
	else if (step->node->fault == IWCM_FAULT_RESET)
		cm_set_deadline(step, step->node->fault_after_ms);
	cm_raise(step, IWCM_EVENT_ESTABLISHED);
	return IWCM_STATE_TSA;
}

enum iwcm_state cm_already_established(struct cm_step *step)
{
	return refuse(step, EISCONN);
}

enum iwcm_state cm_meet_peer(struct cm_step *step)
{
	step->node->pairing = CM_PAIRED;
	hand_off(step);
	return cm_establish(step);
}

/* The node goes to TSA even if its close has begun. The host then reports that from the socket. */
enum iwcm_state cm_restore(struct cm_step *step)
{
	struct cm_node *const node = step->node;
	const struct iwcm_id_info *const info = &step->input->earlier->info;
	const struct iwcm_abi_params qp = { .qp_num = info->qp_num, .device = info->device };

	/* These only name a QP, and a UD QP has many connections. */
	if (node->role == IWCM_ROLE_BY_HAND || service_is_by_hand(info->service))
		node->qp.number = info->qp_num;
	else
		step->refusal = -cm_qp_claim(node, &qp);
	if (step->refusal)
		return node->state;
	node->agreement = (struct mpa_agreement){
		.revision = info->agreement.revision,
		.crc = info->agreement.crc,
		.send_markers = info->agreement.send_markers,
		.receive_markers = info->agreement.receive_markers,
		.rtr = info->agreement.rtr & IWCM_RTR_ALL,
		.ird = info->agreement.ird,
		.ord = info->agreement.ord,
	};
	node->cause = info->cause;
	node->pairing = info->partner != 0 ? CM_PAIRED : CM_UNPAIRED;
	node->peer_extensions = info->agreement.peer_extensions;
	node->progress = step->input->earlier->flags & IWCM_ABI_WAS_DISCONNECTED ? CM_DISCONNECTED
	                                                                         : CM_ESTABLISHED;
	node->owner = CM_OWNER_READS;
	node->restored = true;
	return IWCM_STATE_TSA;
}

/* The initiator */

static enum iwcm_state inject_fault(struct cm_step *step, const struct iwcm_fault *fault)
{
	struct cm_node *const node = step->node;
	const uint64_t delay_ns = fault->after_ms * NS_PER_MS;

	node->fault = fault->kind;
	node->fault_after_ms = fault->after_ms;
	switch (node->fault) {
	case IWCM_FAULT_REJECT:
		keep_private_data(node, fault->private_data, fault->private_data_len);
		step->out->event_has_data = true;
		node->is_struck = true;
		return cm_fail_for(step, IWCM_REASON_REJECTED);
	case IWCM_FAULT_DELAY:
		node->deadline_ns = MIN(node->give_up_ns, step->now_ns + delay_ns);
		node->is_struck = node->deadline_ns == node->give_up_ns;
		return IWCM_STATE_INITED;
	case IWCM_FAULT_SILENCE:
		node->is_struck = true;
		return IWCM_STATE_INITED;
	default:
		return cm_redial(step);
	}
}

/*
 * A QP's port listens only from RTR on, so it is tried for all of the QP's own time. That is meant
 * for a card, though, and a busy host may need longer to answer.
 */
static void set_time_limits(struct cm_step *step, const struct iwcm_abi_params *params)
{
	struct cm_node *const node = step->node;
	const uint32_t reply_ms = node->cm->settings->reply_ms;
	const bool by_hand = params->flags & IWCM_CONN_BY_HAND;

	cm_set_deadline(step, params->timeout_ms && !by_hand ? params->timeout_ms
	                                                     : MAX(params->timeout_ms, reply_ms));
	node->give_up_ns = node->deadline_ns;
	if (params->flags & IWCM_CONN_RETRY_REFUSED)
		node->retry_until_ns =
			step->now_ns +
			(by_hand ? params->timeout_ms : REFUSED_RETRY_MS) * NS_PER_MS;
}

enum iwcm_state cm_connect(struct cm_step *step)
{
	struct cm_node *const node = step->node;
	const struct cm_settings *const settings = node->cm->settings;
	const struct iwcm_abi_params *const params = step->input->params;
	const int error = cm_qp_claim(node, params);

	if (error)
		return refuse(step, error);
	take_params(node, params);
	node->first_revision = node->offer.revision;
	if (!(params->flags & IWCM_CONN_EXACT_RTR))
		node->offer.rtr_set &= (uint8_t)settings->rtr_set;
	if (params->private_data_len >
	    mpa_private_data_limit(node->offer.revision == MPA_REVISION_2))
		return cm_fail_for(step, IWCM_REASON_PRIVATE_DATA_TOO_LONG);
	keep_private_data(node, params->private_data, params->private_data_len);
	set_time_limits(step, params);
	return step->input->fault ? inject_fault(step, step->input->fault) : cm_redial(step);
}

enum iwcm_state cm_redial(struct cm_step *step)
{
	if (step->node->has_failure)
		return cm_fail_as_put_off(step);
	if (step->node->deadline_ns >= step->node->give_up_ns && step->input->kind == CM_IN_TIMEOUT)
		return cm_fail_for(step, IWCM_REASON_REPLY_TIMEOUT);
	step->node->deadline_ns = step->node->give_up_ns;
	step->out->todo |= CM_DO_CONNECT;
	return IWCM_STATE_SYN_SENT;
}

enum iwcm_state cm_dial_failed(struct cm_step *step)
{
	struct cm_node *const node = step->node;
	const uint32_t rounds = 1 + node->refusals / (REFUSED_RETRY_MS / REFUSED_PAUSE_MS);
	const uint32_t pause_ms =
		MIN(REFUSED_PAUSE_MS * rounds * rounds, (uint32_t)MAX_REFUSED_PAUSE_MS);

	/* EADDRNOTAVAIL: the last connection from a fixed port to this peer is still closing. */
	if ((step->input->error != ECONNREFUSED && step->input->error != EADDRNOTAVAIL) ||
	    step->now_ns + pause_ms * NS_PER_MS >= MIN(node->retry_until_ns, node->give_up_ns))
		return cm_fail_unless_mapped(step);
	if (step->input->error == ECONNREFUSED)
		cm_ask_mapper(step);
	node->refusals += pause_ms < MAX_REFUSED_PAUSE_MS;
	cm_set_deadline(step, pause_ms);
	step->out->todo |= CM_DO_RESET;
	return IWCM_STATE_INITED;
}

/* A device rejects in time for a QP that is not ready, so one that is silent is only busy. */
enum iwcm_state cm_send_request(struct cm_step *step)
{
	struct cm_node *const node = step->node;

	if (node->flags & IWCM_CONN_BY_HAND)
		cm_set_deadline(step, node->cm->settings->answer_ms);
	send_frame(step, mpa_make_request(&node->offer), node->private_data,
	           node->private_data_len);
	return IWCM_STATE_MPAREQ_SENT;
}

/* A responder that knows only revision 1 hangs up on a later one, so mpa.fallback tries that. */
enum iwcm_state cm_no_reply(struct cm_step *step)
{
	struct cm_node *const node = step->node;

	if (!node->cm->settings->fallback || node->offer.revision == MPA_REVISION_1 ||
	    cm_is_loopback(node) || (node->flags & IWCM_CONN_BY_HAND))
		return cm_fail_unless_mapped(step);
	node->offer.revision = MPA_REVISION_1;
	step->out->todo |= CM_DO_RESET;
	return cm_redial(step);
}

/* The owner has had its last event, or needs none; what is left is to close TCP in good order. */
static enum iwcm_state linger(struct cm_step *step, enum iwcm_state state)
{
	step->node->owner = CM_OWNER_NONE;
	cm_set_deadline(step, step->node->cm->settings->close_ms);
	return state;
}

static enum iwcm_state refuse_reply(struct cm_step *step, enum mpa_status why)
{
	cm_raise_failure(step, why == MPA_INSUFFICIENT_IRD ? IWCM_REASON_INSUFFICIENT_IRD
	                                                   : IWCM_REASON_NO_MATCHING_RTR);
	step->out->send_len = mpa_refusal_encode(&step->node->agreement, why, step->out->send);
	step->out->todo |= CM_DO_SEND | CM_DO_SEND_FIN;
	return linger(step, IWCM_STATE_FIN_WAIT1);
}

enum iwcm_state cm_take_reply(struct cm_step *step)
{
	struct cm_node *const node = step->node;
	const struct mpa_frame *const reply = step->input->frame;

	keep_peer_frame(node, reply);
	step->out->event_has_data = true;
	if (reply->rejected) {
		cm_raise_failure(step,
		                 reason_of_reject(node->private_data, node->private_data_len));
		return linger(step, IWCM_STATE_MPAREJ_RCVD);
	}
	if ((node->flags & IWCM_CONN_ANY_RTR) && !(node->offer.rtr_set & reply->rtr_set))
		node->offer.rtr_set = IWCM_RTR_ALL;

	const enum mpa_status status = mpa_take_reply(&node->offer, reply, &node->agreement);
	if (status == MPA_BAD_REVISION)
		return cm_fail_for(step, IWCM_REASON_BAD_REVISION);
	if (status != MPA_OK)
		return refuse_reply(step, status);
	hand_off(step);
	return cm_establish(step);
}

/* The responder */

enum iwcm_state cm_listen(struct cm_step *step)
{
	step->node->deadline_ns = NEVER;
	return IWCM_STATE_LISTENING;
}

enum iwcm_state cm_await_request(struct cm_step *step)
{
	cm_set_deadline(step, step->node->cm->settings->request_ms);
	return IWCM_STATE_ESTABLISHED;
}

enum iwcm_state cm_take_request(struct cm_step *step)
{
	struct cm_node *const node = step->node;

	keep_peer_frame(node, step->input->frame);
	cm_set_deadline(step, node->cm->settings->answer_ms);
	if (cm_backlog_has_room(node->listener))
		return cm_announce(step);
	cm_child_move(node, &node->listener->children.waiting);
	return IWCM_STATE_MPAREQ_RCVD;
}

enum iwcm_state cm_announce(struct cm_step *step)
{
	struct cm_node *const node = step->node;

	cm_child_move(node, &node->listener->children.announced);
	node->owner = CM_OWNER_EVENTS;
	cm_raise(step, IWCM_EVENT_CONNECT_REQUEST);
	step->out->event_has_data = true;
	return IWCM_STATE_MPAREQ_RCVD;
}

/* Returns 0, or an errno with nothing changed. */
static int send_reply(struct cm_step *step, const struct iwcm_abi_params *params, bool rejected)
{
	struct cm_node *const node = step->node;

	if (params->private_data_len > mpa_private_data_limit(node->peer_frame.enhanced))
		return EMSGSIZE;

	const int error = rejected ? 0 : cm_qp_claim(node, params);
	if (error)
		return error;
	take_params(node, params);

	struct mpa_frame reply = mpa_make_reply(&node->offer, &node->peer_frame, &node->agreement);
	reply.rejected = rejected;
	send_frame(step, reply, params->private_data, params->private_data_len);
	cm_child_leave(node);
	return 0;
}

enum iwcm_state cm_accept(struct cm_step *step)
{
	struct cm_node *const node = step->node;
	const int error = send_reply(step, step->input->params, false);

	if (error)
		return refuse(step, error);
	if (node->partner && node->partner->state == IWCM_STATE_MPAREQ_SENT &&
	    cm_partners_share(node, node->partner))
		step->out->todo |= CM_DO_SHARE;
	hand_off(step);
	if (!(node->agreement.rtr & node->offer.rtr_set))
		return cm_establish(step);
	cm_set_deadline(step, node->cm->settings->request_ms);
	cm_raise(step, IWCM_EVENT_HANDOFF);
	return IWCM_STATE_ACCEPTING;
}

/*
 * A FIN and not a reset follows the Reject, since a reset could overtake it. Linux's siw can
 * overlook a Reject that arrives together with the FIN, so a remote peer gets time to close first.
 */
static enum iwcm_state reject(struct cm_step *step, const struct iwcm_abi_params *params,
                              enum iwcm_reason reason)
{
	const int error = send_reply(step, params, true);

	if (error)
		return refuse(step, error);
	cm_record_reason(step->node, reason);
	linger(step, IWCM_STATE_FIN_WAIT1);
	if (cm_is_loopback(step->node)) {
		step->node->progress = CM_REJECTED;
		step->out->todo |= CM_DO_SEND_FIN;
	} else {
		step->node->progress = CM_REJECTING;
		cm_set_deadline(step, REJECT_FIN_DELAY_MS);
	}
	return IWCM_STATE_FIN_WAIT1;
}

enum iwcm_state cm_reject(struct cm_step *step)
{
	const struct iwcm_abi_params *const params = step->input->params;

	return reject(step, params,
	              reason_of_reject(params->private_data, params->private_data_len));
}

enum iwcm_state cm_reject_unanswered(struct cm_step *step)
{
	static const struct iwcm_abi_params nothing;

	return reject(step, &nothing, step->input->reason);
}
