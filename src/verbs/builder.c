/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/builder.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"

struct draft {
	struct ibv_send_wr wr;
	struct ibv_sge sges[]; /* with inline data just one, and the bytes behind it */
};

struct builder {
	struct ibv_qp_cap cap;
	size_t stride;
	uint32_t count;
	int error;
	const char *why;      /* with an error */
	struct draft *latest; /* NULL after an error */
	alignas(struct draft) uint8_t drafts[];
};

static struct verbs_qp *owner(struct ibv_qp_ex *qp)
{
	return verbs_qp_of(&qp->qp_base);
}

static void start(struct ibv_qp_ex *qp)
{
	struct builder *const builder = owner(qp)->builder;

	section_begin(&owner(qp)->building);
	builder->count = 0;
	builder->error = 0;
	builder->latest = NULL;
}

static void abandon(struct ibv_qp_ex *qp)
{
	section_end(&owner(qp)->building);
}

static int complete(struct ibv_qp_ex *qp)
{
	struct builder *const builder = owner(qp)->builder;
	int error = MEET_TOOLS(IWCM_CALL_POST_SEND);

	if (!error && builder->error)
		error = say_refusal("ibv_wr_complete", builder->error, "%s", builder->why);
	if (!error && builder->count > 0)
		error = endpoint_post_send(endpoint_of(&qp->qp_base),
		                           &((struct draft *)(void *)builder->drafts)->wr, NULL);
	abandon(qp);
	return error ? fail_code(error) : 0;
}

static void spoil(struct builder *builder, int error, const char *why)
{
	if (!builder->error) {
		builder->error = error;
		builder->why = why;
	}
	builder->latest = NULL;
}

static void add(struct ibv_qp_ex *qp, struct ibv_send_wr wr)
{
	struct builder *const builder = owner(qp)->builder;

	if (builder->error || builder->count == builder->cap.max_send_wr) {
		spoil(builder, ENOMEM, "the batch has more requests than the QP's max_send_wr");
		return;
	}

	struct draft *const draft = (void *)(builder->drafts + builder->count++ * builder->stride);
	draft->wr = wr;
	draft->wr.wr_id = qp->wr_id;
	draft->wr.send_flags = qp->wr_flags & ~(unsigned int)IBV_SEND_INLINE;
	draft->wr.sg_list = draft->sges;
	if (builder->latest)
		builder->latest->wr.next = &draft->wr;
	builder->latest = draft;
}

static void add_send(struct ibv_qp_ex *qp)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_SEND });
}

static void add_send_immediate(struct ibv_qp_ex *qp, __be32 immediate)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_IMM, .imm_data = immediate });
}

static void add_send_invalidate(struct ibv_qp_ex *qp, uint32_t key)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_INV, .invalidate_rkey = key });
}

static void add_write(struct ibv_qp_ex *qp, uint32_t key, uint64_t address)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE, .wr.rdma = { address, key } });
}

static void add_write_immediate(struct ibv_qp_ex *qp, uint32_t key, uint64_t address,
                                __be32 immediate)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
	                              .imm_data = immediate,
	                              .wr.rdma = { address, key } });
}

static void add_read(struct ibv_qp_ex *qp, uint32_t key, uint64_t address)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_READ, .wr.rdma = { address, key } });
}

static void add_fetch_add(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint64_t addend)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
	                              .wr.atomic = { address, addend, 0, key } });
}

static void add_compare_swap(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint64_t compare,
                             uint64_t swap)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
	                              .wr.atomic = { address, compare, swap, key } });
}

static void add_bind(struct ibv_qp_ex *qp, struct ibv_mw *mw, uint32_t key,
                     const struct ibv_mw_bind_info *info)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_BIND_MW, .bind_mw = { mw, key, *info } });
}

static void add_invalidate(struct ibv_qp_ex *qp, uint32_t key)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_LOCAL_INV, .invalidate_rkey = key });
}

static void set_destination(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t qp_num, uint32_t qkey)
{
	struct builder *const builder = owner(qp)->builder;

	if (!builder->latest) {
		spoil(builder, EINVAL, "ibv_wr_set_ud_addr has come before its request");
		return;
	}
	builder->latest->wr.wr.ud.ah = ah;
	builder->latest->wr.wr.ud.remote_qpn = qp_num;
	builder->latest->wr.wr.ud.remote_qkey = qkey;
}

static void set_sges(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *sges)
{
	struct builder *const builder = owner(qp)->builder;

	if (!builder->latest || count > builder->cap.max_send_sge) {
		spoil(builder, EINVAL,
		      builder->latest ? "a request has more buffers than the QP's max_send_sge"
		                      : "buffers were set before their request");
		return;
	}
	builder->latest->wr.num_sge = (int)count;
	for (size_t i = 0; i < count; i++)
		builder->latest->sges[i] = sges[i];
}

static void set_sge(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint32_t len)
{
	set_sges(qp, 1, &(struct ibv_sge){ address, len, key });
}

/* The caller may reuse its buffers as soon as this returns. */
static void set_inline_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_data_buf *buffers)
{
	struct builder *const builder = owner(qp)->builder;
	struct draft *const draft = builder->latest;
	size_t len = 0;

	for (size_t i = 0; draft && i < count; i++) {
		if (buffers[i].length > builder->cap.max_inline_data - len) {
			spoil(builder, ENOMEM,
			      "inline data is longer than the QP's max_inline_data");
			return;
		}
		if (buffers[i].length > 0)
			memcpy((uint8_t *)(draft->sges + 1) + len, buffers[i].addr,
			       buffers[i].length);
		len += buffers[i].length;
	}
	set_sge(qp, 0, draft ? (uintptr_t)(draft->sges + 1) : 0, (uint32_t)len);
	if (draft)
		draft->wr.send_flags |= IBV_SEND_INLINE;
}

static void set_inline(struct ibv_qp_ex *qp, void *address, size_t len)
{
	set_inline_list(qp, 1, &(struct ibv_data_buf){ address, len });
}

static void add_atomic_write(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, const void *word)
{
	uint8_t copy[ATOMIC_LEN];

	memcpy(copy, word, sizeof(copy));
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_WRITE, .wr.rdma = { address, key } });
	set_inline(qp, copy, sizeof(copy));
}

bool builder_can(uint64_t send_ops)
{
	const uint64_t ours = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM |
	                      IBV_QP_EX_WITH_SEND_WITH_INV | IBV_QP_EX_WITH_RDMA_WRITE |
	                      IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ |
	                      IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD |
	                      IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_WRITE |
	                      IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV;

	return (send_ops & ~ours) == 0;
}

bool builder_equip(struct verbs_qp *qp, const struct ibv_qp_cap *cap)
{
	const size_t room = MAX(cap->max_send_sge * sizeof(struct ibv_sge),
	                        sizeof(struct ibv_sge) + cap->max_inline_data);
	const size_t stride = roundup(sizeof(struct draft) + room, alignof(struct draft));
	struct ibv_qp_ex *const calls = &qp->extended;

	qp->builder = lines_alloc(sizeof(struct builder) + cap->max_send_wr * stride);
	if (!qp->builder)
		return false;
	*qp->builder = (struct builder){ .cap = *cap, .stride = stride };
	calls->wr_start = start;
	calls->wr_complete = complete;
	calls->wr_abort = abandon;
	calls->wr_send = add_send;
	calls->wr_send_imm = add_send_immediate;
	calls->wr_send_inv = add_send_invalidate;
	calls->wr_rdma_write = add_write;
	calls->wr_rdma_write_imm = add_write_immediate;
	calls->wr_rdma_read = add_read;
	calls->wr_atomic_fetch_add = add_fetch_add;
	calls->wr_atomic_cmp_swp = add_compare_swap;
	calls->wr_atomic_write = add_atomic_write;
	calls->wr_bind_mw = add_bind;
	calls->wr_local_inv = add_invalidate;
	calls->wr_set_ud_addr = set_destination;
	calls->wr_set_sge = set_sge;
	calls->wr_set_sge_list = set_sges;
	calls->wr_set_inline_data = set_inline;
	calls->wr_set_inline_data_list = set_inline_list;
	return true;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return verbs_qp_of(qp)->builder ? &verbs_qp_of(qp)->extended : fail_null(EOPNOTSUPP);
}
