/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * In a round the client Writes one pattern and Sends a second. The server checks both, leaves a
 * third to be Read, and Sends a fourth.
 */
#include "device/workers.h"

#include <err.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/addr.h"

/* An assertion of Check's would be taken for the parent's. */
#define verify(condition)                                                                          \
	do {                                                                                       \
		if (!(condition))                                                                  \
			errx(EXIT_FAILURE, "%s:%d: %s", __FILE__, __LINE__, #condition);           \
	} while (0)

enum {
	MAX_LEN_BITS = 19,
	MAX_LEN = 1 << MAX_LEN_BITS, /* twice a ring */
};

enum pattern {
	WRITTEN,
	SENT,
	LEFT,
	ANSWERED,
};

struct message {
	uint64_t seed;
	uint32_t len;
	bool established; /* in an answer: from now on the connection must outlive the daemon */
	uint8_t bytes[MAX_LEN];
};

struct window {
	uint64_t address;
	uint32_t key;
};

struct session {
	struct rdma_cm_id *id;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct window peer;
	bool established;
	struct message out;
	struct message in;
	uint8_t region[MAX_LEN];
};

static struct rdma_event_channel *events;
static struct ibv_comp_channel *completions;

static uint8_t byte_of(const struct message *message, enum pattern pattern, size_t at)
{
	return (uint8_t)((message->seed + pattern + 4 * at) * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

static void paint(uint8_t *bytes, const struct message *message, enum pattern pattern)
{
	for (size_t i = 0; i < message->len; i++)
		bytes[i] = byte_of(message, pattern, i);
}

static bool shows(const uint8_t *bytes, const struct message *message, enum pattern pattern)
{
	for (size_t i = 0; i < message->len; i++) {
		if (bytes[i] != byte_of(message, pattern, i))
			return false;
	}
	return true;
}

static uint32_t length_of(const struct message *message)
{
	return offsetof(struct message, bytes) + message->len;
}

static void await_message(struct session *session)
{
	struct ibv_sge sge = { (uintptr_t)&session->in, sizeof(session->in), session->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };
	struct ibv_recv_wr *bad;

	verify(ibv_post_recv(session->id->qp, &wr, &bad) == 0);
}

/* Only a Read is signalled. */
static void post(struct session *session, enum ibv_wr_opcode opcode)
{
	const bool sends = opcode == IBV_WR_SEND;
	struct ibv_sge sge = { sends ? (uintptr_t)&session->out : (uintptr_t)session->region,
		               sends ? length_of(&session->out) : session->out.len,
		               session->mr->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge,
		                  .num_sge = 1,
		                  .opcode = opcode,
		                  .send_flags = opcode == IBV_WR_RDMA_READ ? IBV_SEND_SIGNALED : 0,
		                  .wr.rdma = { session->peer.address, session->peer.key } };
	struct ibv_send_wr *bad;

	verify(ibv_post_send(session->id->qp, &wr, &bad) == 0);
}

/* Random keys bring the 2 MiB table of regions in page by page, which would pass for growth. */
static void touch_region_table(struct ibv_pd *pd)
{
	static bool touched;

	for (int i = 0; i < 4096 && !touched; i++)
		ibv_dereg_mr(ibv_reg_mr(pd, NULL, 0, 0));
	touched = true;
}

/* Returns NULL if no QP can be had, as while there is no daemon. */
static struct session *open_session(struct rdma_cm_id *id)
{
	struct session *const session = calloc(1, sizeof(*session));

	completions = completions ? completions : ibv_create_comp_channel(id->verbs);
	session->cq = ibv_create_cq(id->verbs, 8, session, completions, 0);
	verify(session->cq && ibv_req_notify_cq(session->cq, false) == 0);
	if (rdma_create_qp(id, NULL,
	                   &(struct ibv_qp_init_attr){ .send_cq = session->cq,
	                                               .recv_cq = session->cq,
	                                               .cap = { 4, 1, 1, 1, 0 },
	                                               .qp_type = IBV_QPT_RC }) != 0) {
		ibv_destroy_cq(session->cq);
		free(session);
		return NULL;
	}
	touch_region_table(id->pd);
	session->id = id;
	session->mr = ibv_reg_mr(id->pd, session, sizeof(*session), ALL_ACCESS);
	verify(session->mr);
	id->context = session;
	await_message(session);
	return session;
}

static void close_id(struct rdma_cm_id *id)
{
	struct session *const session = id->context;

	if (session) {
		rdma_destroy_qp(id);
		verify(ibv_dereg_mr(session->mr) == 0 && ibv_destroy_cq(session->cq) == 0);
		free(session);
	}
	verify(rdma_destroy_id(id) == 0);
}

static struct session *take_cq_event(void)
{
	struct ibv_cq *cq;
	void *session;

	verify(ibv_get_cq_event(completions, &cq, &session) == 0);
	ibv_ack_cq_events(cq, 1);
	ibv_req_notify_cq(cq, false);
	return session;
}

/* A copy, whose private data is in *window if it is one. */
static struct rdma_cm_event take_event(struct window *window)
{
	struct rdma_cm_event *event;

	verify(rdma_get_cm_event(events, &event) == 0);

	const struct rdma_cm_event copy = *event;
	if (copy.param.conn.private_data_len == sizeof(*window))
		*window = *(const struct window *)copy.param.conn.private_data;
	rdma_ack_cm_event(event);
	return copy;
}

/* The server */

static void answer(struct session *session)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(session->cq, 1, &wc) == 1) {
		const struct message *const in = &session->in;

		verify(wc.status == IBV_WC_SUCCESS || wc.status == IBV_WC_WR_FLUSH_ERR);
		if (wc.status != IBV_WC_SUCCESS)
			continue;
		verify(wc.byte_len == length_of(in));
		verify(shows(session->region, in, WRITTEN) && shows(in->bytes, in, SENT));
		session->out.seed = in->seed;
		session->out.len = in->len;
		session->out.established = session->established;
		paint(session->region, in, LEFT);
		paint(session->out.bytes, in, ANSWERED);
		await_message(session);
		post(session, IBV_WR_SEND);
	}
}

static bool accept_session(struct rdma_cm_id *id)
{
	const struct session *const session = open_session(id);

	if (!session)
		return false;

	const struct window window = { (uintptr_t)session->region, session->mr->rkey };
	struct rdma_conn_param param = { .private_data = &window,
		                         .private_data_len = sizeof(window),
		                         .responder_resources = 1 };
	return rdma_accept(id, &param) == 0;
}

static void serve_event(struct board *board)
{
	const struct rdma_cm_event event = take_event(&(struct window){ 0 });

	if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		board->accepted++;
		if (accept_session(event.id))
			return;
	} else if (event.event == RDMA_CM_EVENT_ESTABLISHED) {
		((struct session *)event.id->context)->established = true;
		return;
	} else {
		verify(event.event == RDMA_CM_EVENT_DISCONNECTED ||
		       event.event == RDMA_CM_EVENT_CONNECT_ERROR);
	}
	close_id(event.id);
	board->accepted--;
}

void run_server(struct board *board)
{
	events = rdma_create_event_channel();
	verify(events && rdma_create_id(events, &listener, NULL, RDMA_PS_TCP) == 0);
	verify(rdma_bind_addr(listener, &address.sa) == 0 && rdma_listen(listener, 8) == 0);
	completions = ibv_create_comp_channel(listener->verbs);
	board->port = ntohs(rdma_get_src_port(listener));
	for (;;) {
		struct pollfd either[] = { { completions->fd, POLLIN, 0 },
			                   { events->fd, POLLIN, 0 } };

		verify(poll(either, 2, -1) > 0);
		if (either[0].revents)
			answer(take_cq_event());
		if (either[1].revents)
			serve_event(board);
	}
}

/* A client */

static bool next_event_is(enum rdma_cm_event_type type, struct window *window)
{
	return take_event(window).event == type;
}

static struct session *connect_session(struct rdma_cm_id *id)
{
	struct window unused;

	if (rdma_resolve_addr(id, NULL, &address.sa, PATIENCE_MS) != 0 ||
	    !next_event_is(RDMA_CM_EVENT_ADDR_RESOLVED, &unused) ||
	    rdma_resolve_route(id, PATIENCE_MS) != 0 ||
	    !next_event_is(RDMA_CM_EVENT_ROUTE_RESOLVED, &unused))
		return NULL;

	struct session *const session = open_session(id);
	return session && rdma_connect(id, NULL) == 0 &&
	                       next_event_is(RDMA_CM_EVENT_ESTABLISHED, &session->peer)
	               ? session
	               : NULL;
}

/* It polls for a while before it sleeps, so that now its calls move the data, and now the thread.
 */
static bool completes(struct session *session, int polls)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(session->cq, 1, &wc) == 0) {
		if (polls-- <= 0)
			take_cq_event();
	}
	verify(wc.status == IBV_WC_SUCCESS ||
	       (wc.status == IBV_WC_WR_FLUSH_ERR && !session->established));
	return wc.status == IBV_WC_SUCCESS;
}

static bool play_round(struct session *session, unsigned int *seed)
{
	struct message *const out = &session->out;
	const int polls = rand_r(seed) % 4 == 0 ? 2000 : 0;

	out->seed = (uint64_t)rand_r(seed) << 31 | (uint64_t)rand_r(seed);
	out->len = (uint32_t)rand_r(seed) % (2U << rand_r(seed) % MAX_LEN_BITS);
	paint(session->region, out, WRITTEN);
	paint(out->bytes, out, SENT);
	post(session, IBV_WR_RDMA_WRITE);
	post(session, IBV_WR_SEND);
	if (!completes(session, polls))
		return false;
	verify(session->in.seed == out->seed && shows(session->in.bytes, out, ANSWERED));
	session->established = session->in.established;
	await_message(session);
	post(session, IBV_WR_RDMA_READ);
	if (!completes(session, polls))
		return false;
	verify(shows(session->region, out, LEFT));
	return true;
}

/* Now and then it pauses for long enough that the connection gives its memory back. */
static void play(struct board *board, size_t index, struct session *session, unsigned int *seed)
{
	board->connections++;
	for (int rounds = rand_r(seed) % 40; rounds >= 0 && play_round(session, seed); rounds--) {
		board->clients[index].rounds++;
		board->bytes += UINT64_C(4) * session->out.len;
		usleep(rand_r(seed) % 1000 == 0 ? 900000 + rand_r(seed) % 200000
		                                : rand_r(seed) % 8000);
	}
	if (rand_r(seed) % 2 && rdma_disconnect(session->id) == 0)
		verify(next_event_is(RDMA_CM_EVENT_DISCONNECTED, &session->peer));
}

void run_client(struct board *board, size_t index, unsigned int seed)
{
	addr_set_port(&address, board->port);
	for (;; poll(NULL, 0, 2)) {
		struct rdma_cm_id *id;

		board->clients[index].rests = board->resting;
		events = events ? events : rdma_create_event_channel();
		if (board->clients[index].rests || !events ||
		    rdma_create_id(events, &id, NULL, RDMA_PS_TCP) != 0)
			continue;

		struct session *const session = connect_session(id);
		if (session)
			play(board, index, session, &seed);
		close_id(id);
	}
}
