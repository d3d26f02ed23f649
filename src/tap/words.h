/* SPDX-License-Identifier: BSD-2-Clause */
/* Requests and attributes, in the words of verbs. */
#ifndef TAP_WORDS_H
#define TAP_WORDS_H

#include "core/names.h"
#include "core/qp.h"
#include "tap/say.h"

struct subject subject_of_qp(const struct qp *qp);
struct subject subject_of_request(const struct qp *qp, uint64_t wr_id);

/* Such as "IBV_QP_AV | IBV_QP_RQ_PSN", of those that a change of state can need. */
struct phrase attribute_names(int mask);

/* The first of the flags, such as "IBV_ACCESS_REMOTE_WRITE". */
const char *access_name(unsigned int access);

/* Such as "Write of 4096 bytes at 0x7f0000001000 with key 0x1a2b". The packet is a request. */
struct phrase describe_wqe(const struct wqe *wqe);
struct phrase describe_packet(const struct packet *packet);

#endif
