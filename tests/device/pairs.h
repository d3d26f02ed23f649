/* SPDX-License-Identifier: BSD-2-Clause */
/* Connected QPs whose queues and memory the test chooses, all in one protection domain. */
#ifndef TESTS_PAIRS_H
#define TESTS_PAIRS_H

#include "support/device.h"

enum joining {
	BY_RDMA_CM,
	BY_HAND,
	JOININGS,
};

enum {
	DEPTH = 8, /* of every work queue */
	MAX_SGES = 4,
	MAX_INLINE = 64,
	RNR_FOR_EVER = 7,
};

/* What is left out gets a default. */
struct plan {
	struct ibv_cq *cq;         /* else a new, roomy one with a channel */
	struct ibv_cq *receive_cq; /* else the same */
	struct ibv_srq *srq;
	struct ibv_mr *mr; /* else new memory */
	size_t len;        /* of that memory; else 4 KiB */
	bool signals_selectively;
	uint8_t rnr_retry; /* by hand only, like the next */
	uint8_t min_rnr_timer;
};

extern struct ibv_pd *domain;

/* Both set the domain and listen. The first also starts the daemon. */
void start_pairs(const char *const settings[]);
void open_pairs(void);

/* Its channel does not block. */
struct ibv_cq *make_cq(int entries);
struct ibv_srq *make_srq(void);
struct ibv_mr *make_region(size_t len);

/* Makes the QP of an end, on its id if it has one. */
void make_qp(struct end *end, const struct plan *plan);

/* Makes and connects both ends, and returns once a Read has passed between them. */
void join(enum joining joining, struct end *one, const struct plan *ones_plan, struct end *other,
          const struct plan *others_plan);
void join_plainly(enum joining joining, struct end *one, struct end *other);
void join_to_itself(struct end *end, const struct plan *plan);

/* Posts to the end's SRQ if it has one. Returns 0 or an errno. */
int try_receive(const struct end *end, uint64_t id, uint32_t len);

/*
 * These two record no assertion unless they fail, so they suit long loops. The first carries out
 * one signalled request. The second passes a Send, and takes the completion at each end.
 */
void perform(const struct end *end, enum ibv_wr_opcode opcode, uint32_t len,
             const struct ibv_mr *remote);
void pass_message(const struct end *from, const struct end *to, uint32_t len);

/* Takes and acknowledges the events that a channel from make_cq() has. */
void take_cq_events(struct ibv_comp_channel *channel);
void set_nonblocking(int fd);
bool becomes_readable(int fd, int within_ms);
void expect_child_to_succeed(pid_t child);

#endif
