/* SPDX-License-Identifier: BSD-2-Clause */
#include "common/introduction.h"

#include <string.h>

#include "common/bytes.h"
#include "common/cause.h"

enum {
	SERVICE_AT = 8,
	FLAGS_AT = 9,
	REASON_AT = 10,
	COUNTS_AT = 11,
	QP_NUM_AT = 12,
	PEER_QP_NUM_AT = 16,
	SEND_PSN_AT = 20,
	RECEIVE_PSN_AT = 24,
	RETRY_SHIFT = 4,
	COUNT_MASK = 7,
	NUMBER_MASK = IWCM_QP_NUM_LIMIT - 1, /* a PSN has as many bits */
};

static const uint8_t mark[SERVICE_AT] = { 0x89, 'i', 'w', 'c', 'm', 'Q', 'P', 1 };

void introduction_encode(const struct introduction *introduction, uint8_t out[INTRODUCTION_LEN])
{
	memcpy(out, mark, sizeof(mark));
	out[SERVICE_AT] = (uint8_t)introduction->service;
	out[FLAGS_AT] = (uint8_t)introduction->flags;
	out[REASON_AT] = (uint8_t)introduction->reason;
	out[COUNTS_AT] = (uint8_t)((introduction->retry_count & COUNT_MASK) << RETRY_SHIFT |
	                           (introduction->rnr_retry_count & COUNT_MASK));
	put_be32(out + QP_NUM_AT, introduction->qp_num);
	put_be32(out + PEER_QP_NUM_AT, introduction->peer_qp_num);
	put_be32(out + SEND_PSN_AT, introduction->send_psn);
	put_be32(out + RECEIVE_PSN_AT, introduction->receive_psn);
}

bool introduction_decode(const uint8_t *data, size_t len, struct introduction *introduction)
{
	*introduction = (struct introduction){ 0 };
	if (len < INTRODUCTION_LEN || memcmp(data, mark, sizeof(mark)) != 0 ||
	    data[SERVICE_AT] > IWCM_SERVICE_UD)
		return false;
	*introduction = (struct introduction){
		.service = data[SERVICE_AT],
		.flags = data[FLAGS_AT],
		.reason = reason_is_refusal(data[REASON_AT]) ? data[REASON_AT] : IWCM_REASON_NONE,
		.retry_count = data[COUNTS_AT] >> RETRY_SHIFT & COUNT_MASK,
		.rnr_retry_count = data[COUNTS_AT] & COUNT_MASK,
		.qp_num = get_be32(data + QP_NUM_AT) & NUMBER_MASK,
		.peer_qp_num = get_be32(data + PEER_QP_NUM_AT) & NUMBER_MASK,
		.send_psn = get_be32(data + SEND_PSN_AT) & NUMBER_MASK,
		.receive_psn = get_be32(data + RECEIVE_PSN_AT) & NUMBER_MASK,
	};
	return true;
}
