/* SPDX-License-Identifier: BSD-2-Clause */
/* QPs of any type that are told each other's GIDs, numbers and PSNs, as programs for RoCE do it. */
#ifndef TESTS_NUMBERS_H
#define TESTS_NUMBERS_H

#include "support/device.h"

enum {
	QKEY = 0x11223344,
	GRH = 40,
	NOBODY = 65534, /* a uid */
	QUEUE_DEPTH = 512,
};

/* What a program tells its peer. */
struct card {
	union ibv_gid gid; /* zero for none */
	uint32_t qp_num;
	uint32_t psn;
	struct ibv_mr region;
};

/* Call it before the device is first used. */
void present_as_roce(void);

/* Makes a QP in INIT, with a CQ and memory. srq may be NULL. */
void make_end(struct end *end, struct ibv_pd *pd, enum ibv_qp_type type, struct ibv_srq *srq);

/* Takes a QP from RESET to INIT. */
void initialise(const struct end *end);

struct card card_of(const struct end *end);

/* A UD QP ignores the peer. An RC QP retries for as short a time as it can. */
void get_ready_to_receive(const struct end *end, struct card peer);
void get_ready_to_send(const struct end *end);
void get_ready(const struct end *end, struct card peer);

/* Makes client and server in one domain, and readies both. */
void make_ready_pair(enum ibv_qp_type type);

struct ibv_ah *handle_for(const struct end *from, struct card to);
void post_datagram(const struct end *from, struct ibv_ah *handle, uint32_t qp_num, uint32_t qkey,
                   uint32_t len);

/* Runs a function in a child, which must not have used the device yet either. */
void partner_start(void (*run)(void));
void partner_finish(void);

/* For both of the two. The second returns once the other has called it too. */
struct card swap_cards(struct card ours);
void meet(void);

#endif
