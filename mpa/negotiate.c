/* SPDX-License-Identifier: BSD-2-Clause */
/* What the two start-up frames agree on: RFC 6581 sections 9 and 10. */
#include <iwcm/mpa.h>

#include "common/util.h"

/* The one RDMAP message that MPA sends by itself. */
enum {
	TERMINATE_LEN = 22,
	TERMINATE_QUEUE_LOW_AT = 9,
	TERMINATE_MSN_LOW_AT = 13,
	TERMINATE_LAYER_AT = 18,
	TERMINATE_DDP_CONTROL = 0x41,   /* untagged, last, version 1 */
	TERMINATE_RDMAP_CONTROL = 0x47, /* version 1, Terminate */
	TERMINATE_QUEUE = 2,
	TERMINATE_LAYER_MPA = 0x20,
	TERMINATE_LOCAL_ERROR = 0x05,
	TERMINATE_INSUFFICIENT_IRD = 0x06,
	TERMINATE_NO_MATCHING_RTR = 0x07,
};

/* Read comes first because it is the one type that every known card takes. */
static enum mpa_rtr best_rtr(unsigned int set)
{
	if (set & MPA_RTR_READ)
		return MPA_RTR_READ;
	if (set & MPA_RTR_WRITE)
		return MPA_RTR_WRITE;
	return set & MPA_RTR_SEND ? MPA_RTR_SEND : MPA_RTR_NONE;
}

static enum mpa_rtr responder_rtr(unsigned int ours, unsigned int offered)
{
	if (ours & offered)
		return best_rtr(ours & offered);
	if (ours)
		return best_rtr(ours);
	/* We must name a type though we handle none. An empty Write asks nothing of us. */
	return (offered & MPA_RTR_WRITE) || !offered ? MPA_RTR_WRITE : best_rtr(offered);
}

/* A Read RTR takes a slot at both ends, whatever depths the applications asked for. */
static uint16_t with_rtr_slot(uint16_t depth, unsigned int rtr_set)
{
	return depth == 0 && (rtr_set & MPA_RTR_READ) ? 1 : depth;
}

/* Our ORD stays within the peer's IRD, and our IRD covers its ORD if we can afford that. */
static void fit_depths(const struct mpa_offer *offer, const struct mpa_frame *peer,
                       struct mpa_agreement *agreement)
{
	if (peer->ird != MPA_DEPTH_UNSTATED)
		agreement->ord = MIN(agreement->ord, peer->ird);
	if (peer->ord != MPA_DEPTH_UNSTATED)
		agreement->ird = MAX(agreement->ird, MIN(peer->ord, offer->max_ird));
}

static struct mpa_agreement basic_agreement(const struct mpa_offer *offer,
                                            const struct mpa_frame *peer)
{
	return (struct mpa_agreement){
		.revision = peer->revision,
		.crc = offer->crc || peer->crc,
		.send_markers = peer->markers,
		.receive_markers = offer->markers,
		.ird = offer->ird,
		.ord = offer->ord,
	};
}

struct mpa_frame mpa_make_request(const struct mpa_offer *offer)
{
	struct mpa_frame request = {
		.kind = MPA_REQUEST,
		.revision = offer->revision,
		.markers = offer->markers,
		.crc = offer->crc,
		.enhanced = offer->revision == MPA_REVISION_2,
	};

	if (request.enhanced) {
		request.peer_to_peer = offer->rtr_set != MPA_RTR_NONE;
		request.rtr_set = offer->rtr_set;
		request.ird = offer->ird;
		request.ord = with_rtr_slot(offer->ord, offer->rtr_set);
	}
	return request;
}

struct mpa_frame mpa_make_reply(const struct mpa_offer *offer, const struct mpa_frame *request,
                                struct mpa_agreement *agreement)
{
	*agreement = basic_agreement(offer, request);

	struct mpa_frame reply = {
		.kind = MPA_REPLY,
		.revision = request->revision,
		.markers = offer->markers,
		.crc = agreement->crc,
		.enhanced = request->enhanced,
		.peer_to_peer = request->peer_to_peer,
	};

	if (!request->enhanced)
		return reply;
	if (request->peer_to_peer)
		agreement->rtr = responder_rtr(offer->rtr_set, request->rtr_set);
	fit_depths(offer, request, agreement);
	agreement->ird = with_rtr_slot(agreement->ird, agreement->rtr);
	reply.rtr_set = (uint8_t)agreement->rtr;
	reply.ird = request->ord == MPA_DEPTH_UNSTATED ? MPA_DEPTH_UNSTATED : agreement->ird;
	reply.ord = request->ird == MPA_DEPTH_UNSTATED ? MPA_DEPTH_UNSTATED : agreement->ord;
	return reply;
}

enum mpa_status mpa_take_reply(const struct mpa_offer *offer, const struct mpa_frame *reply,
                               struct mpa_agreement *agreement)
{
	*agreement = basic_agreement(offer, reply);
	if (reply->revision > offer->revision)
		return MPA_BAD_REVISION;
	if (!reply->enhanced)
		return MPA_OK;
	fit_depths(offer, reply, agreement);
	if (reply->ord != MPA_DEPTH_UNSTATED && reply->ord > agreement->ird)
		return MPA_INSUFFICIENT_IRD;
	if (!reply->peer_to_peer)
		return MPA_OK;
	agreement->rtr = best_rtr(offer->rtr_set & reply->rtr_set);
	return agreement->rtr == MPA_RTR_NONE ? MPA_NO_MATCHING_RTR : MPA_OK;
}

size_t mpa_refusal_encode(const struct mpa_agreement *agreement, enum mpa_status why,
                          uint8_t out[MPA_MAX_FRAME_LEN])
{
	const uint8_t code = why == MPA_INSUFFICIENT_IRD ? TERMINATE_INSUFFICIENT_IRD
	                     : why == MPA_BAD_LENGTH     ? TERMINATE_LOCAL_ERROR
	                                                 : TERMINATE_NO_MATCHING_RTR;
	/* It is always a stream's first message, so only the code varies. Nothing is quoted. */
	uint8_t terminate[TERMINATE_LEN] = {
		[0] = TERMINATE_DDP_CONTROL,
		[1] = TERMINATE_RDMAP_CONTROL,
		[TERMINATE_QUEUE_LOW_AT] = TERMINATE_QUEUE,
		[TERMINATE_MSN_LOW_AT] = 1,
		[TERMINATE_LAYER_AT] = TERMINATE_LAYER_MPA,
		[TERMINATE_LAYER_AT + 1] = code,
	};
	const struct iovec ulpdu = { terminate, sizeof(terminate) };
	struct mpa_stream stream = { .crc = agreement->crc, .markers = agreement->send_markers };

	return mpa_fpdu_encode(&stream, &ulpdu, 1, out);
}
