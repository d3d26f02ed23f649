/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * When an initiator asks the peer's port mapper, and what it makes of the answer. It dials the
 * plain port first, so that a peer without mapping loses nothing, and asks only if no MPA responder
 * seems to be there.
 */
#include "cm/step.h"

#include <errno.h>

#include "common/cause.h"

void cm_ask_mapper(struct cm_step *step)
{
	struct cm_node *const node = step->node;

	if (!node->may_ask_mapper || node->portmap != IWCM_PORTMAP_NONE || cm_is_loopback(node) ||
	    node->relayed)
		return;
	node->portmap = IWCM_PORTMAP_ASKED;
	step->out->todo |= CM_DO_ASK_MAPPER;
}

enum iwcm_state cm_hear_nothing(struct cm_step *step)
{
	cm_ask_mapper(step);
	return step->node->state;
}

/* A refusal, a hang-up, or another protocol. A host that cannot be reached has no mapper either. */
static bool suggests_mapping(const struct cm_input *input)
{
	if (input->kind == CM_IN_TCP_ERROR)
		return input->error == ECONNREFUSED || input->error == ECONNRESET ||
		       input->error == EPIPE;
	return input->kind == CM_IN_PEER_FIN || reason_is_not_mpa(input->reason) ||
	       input->reason == IWCM_REASON_TRUNCATED;
}

static enum iwcm_state fail_with(struct cm_step *step, const struct cm_input *failure)
{
	step->input = failure;
	if (step->node->portmap == IWCM_PORTMAP_REJECTED && failure->error == ECONNREFUSED)
		return cm_fail_for(step, IWCM_REASON_PORTMAP_REJECTED);
	return cm_fail(step);
}

enum iwcm_state cm_fail_unless_mapped(struct cm_step *step)
{
	struct cm_node *const node = step->node;
	const struct cm_input *const input = step->input;

	if (!suggests_mapping(input))
		return cm_fail(step);
	cm_ask_mapper(step);
	if (node->portmap != IWCM_PORTMAP_ASKED)
		return fail_with(step, input);
	node->failure = (struct cm_failure){ input->kind, input->reason, input->error };
	node->has_failure = true;
	node->deadline_ns = node->give_up_ns;
	step->out->todo |= CM_DO_RESET;
	return IWCM_STATE_INITED;
}

enum iwcm_state cm_fail_as_put_off(struct cm_step *step)
{
	const struct cm_input *const input = step->input;
	const struct cm_failure *const failure = &step->node->failure;
	const enum iwcm_state next = fail_with(step, &(struct cm_input){ .kind = failure->kind,
	                                                                 .reason = failure->reason,
	                                                                 .error = failure->error });

	step->input = input;
	return next;
}

enum iwcm_state cm_take_mapping(struct cm_step *step)
{
	struct cm_node *const node = step->node;

	if (node->portmap != IWCM_PORTMAP_ASKED) {
		step->refusal = -EINVAL;
		return node->state;
	}
	node->portmap = step->input->portmap;
	if (node->portmap != IWCM_PORTMAP_MAPPED)
		return node->has_failure ? cm_fail_as_put_off(step) : node->state;
	node->has_failure = false;
	node->offer.revision = node->first_revision; /* it was not the responder that hung up */
	step->out->todo |= CM_DO_RESET;
	return cm_redial(step);
}
