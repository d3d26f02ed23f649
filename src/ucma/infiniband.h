/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What rdma_cm says and takes on a RoCE card, where InfiniBand's connection manager lies under it.
 * That is for the ids of IWCM_SERVICE_ROCE, and for those of the UDP port space in either
 * personality. Their private data follows an introduction. Everything here needs the link's lock.
 */
#ifndef UCMA_INFINIBAND_H
#define UCMA_INFINIBAND_H

#include "ucma/id.h"

enum {
	UDP_QKEY = 0x01234567, /* RDMA_UDP_QKEY */
	HOP_LIMIT = 64,
};

enum cm_message {
	CM_REQUEST,
	CM_REPLY,
	CM_REJECT,
};

/* An introduction, and the program's own private data behind it. */
struct introduced_data {
	size_t len;
	uint8_t bytes[INTRODUCTION_LEN + UINT8_MAX];
};

/* Gives a new id, or a request's, what it will say of itself whatever the program asks for. */
void infiniband_prepare(struct ucma_id *id);

/* Makes private data to send. Returns false if the program's is too long for this message. */
bool infiniband_compose(struct ucma_id *id, enum cm_message message,
                        const struct rdma_ucm_conn_param *param, struct introduced_data *out);

/* Fills in the event for what the peer has said, which the id remembers. */
void infiniband_describe(struct ucma_id *id, enum cm_message message,
                         const struct iwcm_event *event, struct rdma_ucm_event_resp *body);

/* Raises the event for the daemon's REJECTED. */
void infiniband_raise_reject(struct ucma_id *id, const struct iwcm_event *event);

/* Where the id's peer is, for a QP or an address handle. */
struct ib_uverbs_ah_attr infiniband_address(const struct ucma_id *id);

#endif
