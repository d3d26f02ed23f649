/* SPDX-License-Identifier: BSD-2-Clause */
#include "device/model.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

struct range {
	uint64_t start;
	uint64_t len;
};

struct buffer {
	int count;
	struct ibv_sge sges[MAX_SGES];
};

struct request {
	enum ibv_wr_opcode opcode;
	bool signalled;
	__be32 immediate;
	uint32_t len;
	struct buffer local;
	struct range remote;
};

/* A request that is going to use up one of the peer's receives. */
struct message {
	struct request request;
	bool overwritten; /* by a later request, so its Write may no longer be visible */
	STAILQ_ENTRY(message) siblings;
};

struct receive {
	bool posted;
	uint64_t number; /* in the order of posting, from 1 */
	struct buffer buffer;
};

struct model_rq {
	bool shared;
	uint64_t posted;
	struct receive slots[DEPTH];
};

struct model_qp {
	uint32_t qp_num;
	struct model_qp *peer;
	struct request requests[DEPTH]; /* the latest ones */
	uint64_t posted;
	uint64_t retired;
	struct model_rq *rq;
	uint64_t last_receive;
	STAILQ_HEAD(, message) inbound;
	SLIST_ENTRY(model_qp) siblings;
};

static const struct rule {
	enum ibv_wc_opcode completes_as;
	bool fetches;  /* remote bytes into the local buffer */
	bool modifies; /* the remote range */
	bool takes_receive;
	bool has_immediate;
} rules[] = {
	[IBV_WR_SEND] = { IBV_WC_SEND, .takes_receive = true },
	[IBV_WR_SEND_WITH_IMM] = { IBV_WC_SEND, .takes_receive = true, .has_immediate = true },
	[IBV_WR_RDMA_WRITE] = { IBV_WC_RDMA_WRITE, .modifies = true },
	[IBV_WR_RDMA_WRITE_WITH_IMM] = { IBV_WC_RDMA_WRITE, .modifies = true, .takes_receive = true,
	                                 .has_immediate = true },
	[IBV_WR_RDMA_READ] = { IBV_WC_RDMA_READ, .fetches = true },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { IBV_WC_FETCH_ADD, .fetches = true, .modifies = true },
	[IBV_WR_ATOMIC_CMP_AND_SWP] = { IBV_WC_COMP_SWAP, .fetches = true, .modifies = true },
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static SLIST_HEAD(, model_qp) qps;
static struct range arena_range;
static uint8_t *image;

static uint8_t *expected_at(uint64_t place)
{
	return image + (place - arena_range.start);
}

static void check_range(struct range range, const char *what)
{
	const uint8_t *const actual = pointer_from(range.start);
	const uint8_t *const expected = expected_at(range.start);
	size_t i = 0;

	if (memcmp(actual, expected, range.len) == 0)
		return;
	while (i + 1 < range.len && actual[i] == expected[i])
		i++;
	ck_abort_msg("%s: byte %zu of %ju is %#x, not %#x", what, i, (uintmax_t)range.len,
	             actual[i], expected[i]);
}

static void check_buffer(const struct buffer *buffer, const char *what)
{
	for (int i = 0; i < buffer->count; i++)
		check_range((struct range){ buffer->sges[i].addr, buffer->sges[i].length }, what);
}

static bool overlap(struct range one, struct range other)
{
	return one.start < other.start + other.len && other.start < one.start + one.len;
}

static struct buffer buffer_of(const struct ibv_sge *sges, int count)
{
	struct buffer buffer = { .count = count };

	for (int i = 0; i < count; i++)
		buffer.sges[i] = sges[i];
	return buffer;
}

static void gather(uint8_t *to, const struct buffer *buffer)
{
	for (int i = 0; i < buffer->count; to += buffer->sges[i++].length)
		memcpy(to, expected_at(buffer->sges[i].addr), buffer->sges[i].length);
}

static void scatter(const struct buffer *buffer, const uint8_t *from, uint32_t len)
{
	for (int i = 0; i < buffer->count; i++) {
		const uint32_t part = MIN(len, buffer->sges[i].length);

		memcpy(expected_at(buffer->sges[i].addr), from, part);
		from += part;
		len -= part;
	}
	require(len == 0);
}

void model_start(const uint8_t *arena, size_t len)
{
	arena_range = (struct range){ (uintptr_t)arena, len };
	image = malloc(len);
	require(image);
	memcpy(image, arena, len);
}

struct model_rq *model_new_rq(bool shared)
{
	struct model_rq *const rq = calloc(1, sizeof(*rq));

	require(rq);
	rq->shared = shared;
	return rq;
}

struct model_qp *model_new_qp(uint32_t qp_num, struct model_rq *rq)
{
	struct model_qp *const qp = calloc(1, sizeof(*qp));

	require(qp);
	qp->qp_num = qp_num;
	qp->rq = rq;
	STAILQ_INIT(&qp->inbound);
	SLIST_INSERT_HEAD(&qps, qp, siblings);
	return qp;
}

void model_connect(struct model_qp *one, struct model_qp *other)
{
	one->peer = other;
	other->peer = one;
}

static bool is_atomic(enum ibv_wr_opcode opcode)
{
	return rules[opcode].fetches && rules[opcode].modifies;
}

static struct request request_of(const struct ibv_send_wr *wr)
{
	struct request request = { .opcode = wr->opcode,
		                   .signalled = wr->send_flags & IBV_SEND_SIGNALED,
		                   .immediate = wr->imm_data,
		                   .local = buffer_of(wr->sg_list, wr->num_sge) };

	for (int i = 0; i < wr->num_sge; i++)
		request.len += wr->sg_list[i].length;
	if (is_atomic(wr->opcode))
		request.remote = (struct range){ wr->wr.atomic.remote_addr, request.len };
	else if (rules[wr->opcode].fetches || rules[wr->opcode].modifies)
		request.remote = (struct range){ wr->wr.rdma.remote_addr, request.len };
	return request;
}

/* Retired requests count too, so that the answer does not depend on timing. */
bool model_needs_fence(const struct model_qp *qp, const struct ibv_send_wr *wr)
{
	const struct range remote = request_of(wr).remote;

	for (size_t i = 0; i < DEPTH && rules[wr->opcode].modifies; i++) {
		const struct request *const earlier = &qp->requests[i];

		if (is_atomic(earlier->opcode) && is_atomic(wr->opcode))
			continue;
		if (rules[earlier->opcode].fetches && overlap(earlier->remote, remote))
			return true;
	}
	return false;
}

static void apply_atomic(const struct ibv_send_wr *wr)
{
	uint64_t *const word = (void *)expected_at(wr->wr.atomic.remote_addr);

	if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		*word += wr->wr.atomic.compare_add;
	else if (*word == wr->wr.atomic.compare_add)
		*word = wr->wr.atomic.swap;
}

static void announce(struct model_qp *target, const struct request *request)
{
	struct message *message;

	if (rules[request->opcode].modifies) {
		STAILQ_FOREACH(message, &target->inbound, siblings)
		message->overwritten |= overlap(message->request.remote, request->remote);
	}
	if (!rules[request->opcode].takes_receive)
		return;
	message = calloc(1, sizeof(*message));
	require(message);
	message->request = *request;
	STAILQ_INSERT_TAIL(&target->inbound, message, siblings);
}

/* A QP's requests take effect in the order of posting, so the image can take each at once. */
void model_post_send(struct model_qp *qp, const struct ibv_send_wr *wr)
{
	const struct request request = request_of(wr);
	const struct rule *const rule = &rules[wr->opcode];

	pthread_mutex_lock(&mutex);
	require(wr->wr_id == qp->posted && qp->posted - qp->retired < DEPTH);
	qp->requests[qp->posted++ % DEPTH] = request;
	if (rule->fetches)
		scatter(&request.local, expected_at(request.remote.start), request.len);
	if (is_atomic(wr->opcode))
		apply_atomic(wr);
	else if (rule->modifies)
		gather(expected_at(request.remote.start), &request.local);
	announce(qp->peer, &request);
	pthread_mutex_unlock(&mutex);
}

void model_post_receive(struct model_rq *rq, const struct ibv_recv_wr *wr)
{
	pthread_mutex_lock(&mutex);
	require(wr->wr_id < DEPTH && !rq->slots[wr->wr_id].posted);
	rq->slots[wr->wr_id] =
		(struct receive){ true, ++rq->posted, buffer_of(wr->sg_list, wr->num_sge) };
	pthread_mutex_unlock(&mutex);
}

/* It is that of the oldest signalled request, and retires the unsignalled ones before that. */
static void complete_send(struct model_qp *qp, const struct ibv_wc *wc)
{
	const struct request *request;

	do {
		require(qp->retired < qp->posted);
		request = &qp->requests[qp->retired++ % DEPTH];
		if (rules[request->opcode].fetches)
			check_buffer(&request->local, "the result of a Read or atomic");
	} while (!request->signalled);
	require(wc->wr_id == qp->retired - 1);
	require(wc->opcode == rules[request->opcode].completes_as);
	require(!rules[request->opcode].fetches || wc->byte_len == request->len);
}

/* Other QPs may take receives of a shared queue in between, but none is taken out of order. */
static const struct buffer *take_receive(struct model_qp *qp, uint64_t slot)
{
	require(slot < DEPTH && qp->rq->slots[slot].posted);

	struct receive *const receive = &qp->rq->slots[slot];
	require(qp->rq->shared ? receive->number > qp->last_receive
	                       : receive->number == qp->last_receive + 1);
	qp->last_receive = receive->number;
	receive->posted = false;
	return &receive->buffer;
}

static void deliver(const struct request *send, const struct buffer *buffer)
{
	uint8_t *const bytes = malloc(send->len + 1);

	require(bytes);
	gather(bytes, &send->local);
	scatter(buffer, bytes, send->len);
	free(bytes);
}

static void complete_receive(struct model_qp *qp, const struct ibv_wc *wc)
{
	struct message *const message = STAILQ_FIRST(&qp->inbound);
	const struct buffer *const buffer = take_receive(qp, wc->wr_id);

	require(message);

	const struct request *const request = &message->request;
	const struct rule *const rule = &rules[request->opcode];
	require(wc->opcode == (rule->modifies ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV));
	require(wc->byte_len == request->len);
	require(wc->wc_flags == (rule->has_immediate ? IBV_WC_WITH_IMM : 0U));
	require(!rule->has_immediate || wc->imm_data == request->immediate);
	if (!rule->modifies)
		deliver(request, buffer);
	else if (!message->overwritten)
		check_range(request->remote, "the target of a Write with immediate data");
	check_buffer(buffer, "a receive");
	STAILQ_REMOVE_HEAD(&qp->inbound, siblings);
	free(message);
}

void model_complete(const struct ibv_wc *wc)
{
	struct model_qp *qp = SLIST_FIRST(&qps);

	if (wc->status != IBV_WC_SUCCESS)
		ck_abort_msg("a request ended in \"%s\"", ibv_wc_status_str(wc->status));
	while (qp && qp->qp_num != wc->qp_num)
		qp = SLIST_NEXT(qp, siblings);
	require(qp);
	pthread_mutex_lock(&mutex);
	if (wc->opcode & IBV_WC_RECV)
		complete_receive(qp, wc);
	else
		complete_send(qp, wc);
	pthread_mutex_unlock(&mutex);
}

size_t model_outstanding(const struct model_qp *qp)
{
	return (size_t)(qp->posted - qp->retired);
}

bool model_awaits_completion(const struct model_qp *qp)
{
	for (uint64_t i = qp->retired; i < qp->posted; i++) {
		if (qp->requests[i % DEPTH].signalled)
			return true;
	}
	return false;
}

bool model_slot_is_free(const struct model_rq *rq, size_t slot)
{
	return !rq->slots[slot].posted;
}

bool model_is_settled(void)
{
	const struct model_qp *qp;
	bool settled = true;

	pthread_mutex_lock(&mutex);
	SLIST_FOREACH(qp, &qps, siblings)
	settled &= qp->retired == qp->posted && STAILQ_EMPTY(&qp->inbound);
	pthread_mutex_unlock(&mutex);
	return settled;
}

void model_check_memory(void)
{
	check_range(arena_range, "the arena");
}
