/* SPDX-License-Identifier: BSD-2-Clause */
/* Two ends on the device, through the stock libibverbs and librdmacm. What goes wrong fails the
 * test. */
#ifndef TESTS_DEVICE_H
#define TESTS_DEVICE_H

#include <rdma/rdma_cma.h>

#include "support/rig.h"

enum {
	LEN = 8 << 20, /* more than the sockets can hold */
	ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
	             IBV_ACCESS_REMOTE_ATOMIC,
	TO_RTR = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
	         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	TO_RTS = IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
	         IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
};

/* For what races on purpose, or cannot work behind its interceptors. */
#ifdef __SANITIZE_THREAD__
#define skip_under_tsan(why) skip_test("under ThreadSanitizer: " why)
#else
#define skip_under_tsan(why) ((void)0)
#endif

struct end {
	struct rdma_event_channel *events;
	struct rdma_cm_id *id;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	uint8_t *memory; /* LEN bytes */
	bool signals_selectively;
};

extern struct end client;
extern struct end server;
extern struct rdma_cm_id *listener;
extern union iwcm_addr address;
extern size_t registered_len; /* of each end's memory; LEN unless a test lowers it */

/* Call it first in add_tests(). It starts the program again with the preload of iwcmctl run. */
void use_device(TCase *tests);

/* With rdma_cm. Those that take settings start the daemon. */

void start_server(const char *const settings[]);
void listen_at_address(void);        /* with a daemon that is already there */
void resolve(struct rdma_cm_id *id); /* of the client */
void dial(struct rdma_conn_param *param);
void accept_next(void);
void connect_pair(const char *const settings[]);
void equip(struct end *end);
void equip_on(struct end *end, struct ibv_comp_channel *channel);

/* Destroys what equip() made, and the id. A QP, channel or id that is NULL is passed over. */
void dismantle(struct end *end);

/* The client is a bare initiator of revision 1 with CRC, so there is no RTR. */
int connect_raw(const char *const settings[]);

/* Both return a copy, whose private data lasts until the next call. */
struct rdma_cm_event next_event(const struct end *end);
struct rdma_cm_event expect(const struct end *end, enum rdma_cm_event_type type);

/* By hand. */

struct ibv_pd *open_domain(void);

/* Makes a CQ too, unless the end has one. srq may be NULL. */
void equip_by_hand(struct end *end, struct ibv_pd *pd, struct ibv_srq *srq);

/* Takes the QP to RTS. */
void aim(const struct end *end, uint32_t peer_qp_num, uint8_t timeout);
void aim_at_each_other(const struct end *one, const struct end *other);
void connect_pair_by_hand(const char *const settings[]);

/* Either way. Work is on the start of an end's memory, and of remote unless that is NULL. */

void change_state(const struct end *end, enum ibv_qp_state state);
enum ibv_qp_state state_of(const struct end *end);
void post_receive(const struct end *end, uint32_t len);
void post_send(const struct end *end, enum ibv_wr_opcode opcode, uint32_t len,
               const struct ibv_mr *remote);

/* Fills in what wr lacks of the buffers, and returns what ibv_post_send() does. */
int try_post(const struct end *end, struct ibv_send_wr wr, uint32_t len,
             const struct ibv_mr *remote);

struct ibv_wc next_completion(const struct end *end);
struct ibv_wc expect_completion(const struct end *end, enum ibv_wc_status status);
void expect_async(struct ibv_context *context, enum ibv_event_type type, const void *object);
/* Turns on what run -v says, and waits until some of it has this text. */
void listen_to_explanations(void);
void await_explanation(const char *text);

/* The same for what has been asked for otherwise, and how often some text has been said so far. */
void listen_to_errors(void);
int times_said(const char *text);

/* Waits until one of the daemon's counters, such as traffic.dropped, has reached a value. */
#define await_count(field, value) await_count_at(offsetof(struct iwcm_stats, field), value)
void await_count_at(size_t offset, uint64_t value);
struct iwcm_stats daemon_stats(void);

void fill(uint8_t *memory, unsigned int seed);

#endif
