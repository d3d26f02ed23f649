/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Start-up frames, and what is negotiated from them.
 * An input is our offer (flags, RTR set, IRD, ORD, most IRD), then the peer's bytes.
 */
#include <iwcm/mpa.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz/fuzz.h"

enum offer_flags {
	OFFER_REVISION_1 = 1 << 0,
	OFFER_CRC = 1 << 1,
	OFFER_MARKERS = 1 << 2,
};

static struct mpa_offer take_offer(struct input *input)
{
	const uint8_t flags = take_u8(input);
	struct mpa_offer offer = {
		.revision = flags & OFFER_REVISION_1 ? MPA_REVISION_1 : MPA_REVISION_2,
		.crc = flags & OFFER_CRC,
		.markers = flags & OFFER_MARKERS,
	};

	offer.rtr_set = take_u8(input) % (2 * MPA_RTR_READ);
	offer.ird = take_u16(input) % (MPA_MAX_DEPTH + 1);
	offer.ord = take_u16(input) % (MPA_MAX_DEPTH + 1);
	offer.max_ird = take_u16(input) % (MPA_MAX_DEPTH + 1);
	return offer;
}

static void check_round_trip(const struct mpa_frame *frame)
{
	uint8_t wire[MPA_MAX_FRAME_LEN];
	uint8_t again[MPA_MAX_FRAME_LEN];
	const size_t len = mpa_frame_encode(frame, wire);
	struct mpa_frame decoded;
	size_t decoded_len;

	require(mpa_frame_decode(frame->kind, wire, len, &decoded, &decoded_len) == MPA_OK);
	require(decoded_len == len && decoded.private_data_len == frame->private_data_len);
	require(decoded.ird == frame->ird && decoded.ord == frame->ord);
	require(mpa_frame_encode(&decoded, again) == len && memcmp(wire, again, len) == 0);
}

/* No peer can make us promise more than we offered, but for the slot of a Read RTR. */
static void check_agreement(const struct mpa_offer *offer, const struct mpa_frame *peer,
                            const struct mpa_agreement *agreement)
{
	require(agreement->ord <= offer->ord);
	require(agreement->ird <= MAX(MAX(offer->ird, offer->max_ird), 1));
	require(agreement->crc == (offer->crc || peer->crc));
	require(agreement->receive_markers == offer->markers);
	require((agreement->rtr & (agreement->rtr - 1)) == 0);
}

static void negotiate(const struct mpa_offer *offer, const struct mpa_frame *peer)
{
	struct mpa_agreement agreement;
	uint8_t refusal[MPA_MAX_FRAME_LEN];

	if (peer->kind == MPA_REQUEST) {
		const struct mpa_frame reply = mpa_make_reply(offer, peer, &agreement);

		check_round_trip(&reply);
	} else {
		const enum mpa_status status = mpa_take_reply(offer, peer, &agreement);

		require(!(agreement.rtr & ~offer->rtr_set));
		if (status == MPA_INSUFFICIENT_IRD || status == MPA_NO_MATCHING_RTR)
			require(mpa_refusal_encode(&agreement, status, refusal) > 0);
	}
	check_agreement(offer, peer, &agreement);
}

/* A reader that asks only for what the decoder wants comes to the same end as one that has all. */
static void check_in_steps(enum mpa_frame_kind kind, struct input wire, enum mpa_status expected)
{
	enum mpa_status status = MPA_INCOMPLETE;
	struct mpa_frame frame;
	size_t wanted = 0;

	for (bool more = true; more && status == MPA_INCOMPLETE;) {
		const size_t len = MIN(wanted, wire.len);
		uint8_t *const front = exact_copy(wire.bytes, len);

		more = len < wire.len;
		status = mpa_frame_decode(kind, front, len, &frame, &wanted);
		require(wanted <= MPA_MAX_FRAME_LEN);
		require(status != MPA_INCOMPLETE || wanted > len);
		require(status != MPA_OK || wanted == len);
		free(front);
	}
	require(status == expected);
}

const char *fuzz_prepare(void)
{
	return NULL;
}

void fuzz_one(struct input input)
{
	const struct mpa_offer offer = take_offer(&input);

	for (enum mpa_frame_kind kind = MPA_REQUEST; kind <= MPA_REPLY; kind++) {
		struct mpa_frame frame;
		size_t len;
		const enum mpa_status status =
			mpa_frame_decode(kind, input.bytes, input.len, &frame, &len);

		check_in_steps(kind, input, status);
		if (status != MPA_OK)
			continue;
		require(frame.private_data + frame.private_data_len == input.bytes + len);
		check_round_trip(&frame);
		negotiate(&offer, &frame);
	}
}
