/* SPDX-License-Identifier: BSD-2-Clause */
/* Extended completion queues: a cursor over a plain one. */
#include "verbs/cq.h"

static struct verbs_cq *cq_of(struct ibv_cq_ex *cq)
{
	return verbs_cq_of(ibv_cq_ex_to_cq(cq));
}

static int next_poll(struct ibv_cq_ex *cq)
{
	struct ibv_wc *const current = &cq_of(cq)->current;
	const int count = verbs_poll_cq(ibv_cq_ex_to_cq(cq), 1, current);

	if (count <= 0)
		return count == 0 ? ENOENT : -count;
	cq->wr_id = current->wr_id;
	cq->status = current->status;
	return 0;
}

static void end_poll(struct ibv_cq_ex *cq)
{
	section_end(&cq_of(cq)->polling);
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	if (attr && attr->comp_mask)
		return EINVAL;
	section_begin(&cq_of(cq)->polling);

	const int error = next_poll(cq);
	if (error)
		end_poll(cq);
	return error;
}

#define READER(type, field)                                                                        \
	static type read_##field(struct ibv_cq_ex *cq)                                             \
	{                                                                                          \
		return cq_of(cq)->current.field;                                                   \
	}

READER(enum ibv_wc_opcode, opcode)
READER(uint32_t, vendor_err)
READER(uint32_t, byte_len)
READER(__be32, imm_data)
READER(uint32_t, qp_num)
READER(uint32_t, src_qp)
READER(unsigned int, wc_flags)
READER(uint32_t, slid)
READER(uint8_t, sl)
READER(uint8_t, dlid_path_bits)

struct ibv_cq_ex *verbs_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	const uint32_t flags = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;

	if ((attr->wc_flags & ~(uint64_t)IBV_WC_STANDARD_FLAGS) ||
	    (attr->comp_mask & ~(uint32_t)IBV_CQ_INIT_ATTR_MASK_FLAGS) ||
	    (flags & ~(uint32_t)IBV_CREATE_CQ_ATTR_SINGLE_THREADED))
		return fail_null(EOPNOTSUPP);

	struct ibv_cq *const plain = ibv_create_cq(context, (int)attr->cqe, attr->cq_context,
	                                           attr->channel, (int)attr->comp_vector);
	if (!plain)
		return NULL;

	struct ibv_cq_ex *const cq = &verbs_cq_of(plain)->extended;
	cq->start_poll = start_poll;
	cq->next_poll = next_poll;
	cq->end_poll = end_poll;
	cq->read_opcode = read_opcode;
	cq->read_vendor_err = read_vendor_err;
	cq->read_byte_len = read_byte_len;
	cq->read_imm_data = read_imm_data;
	cq->read_qp_num = read_qp_num;
	cq->read_src_qp = read_src_qp;
	cq->read_wc_flags = read_wc_flags;
	cq->read_slid = read_slid;
	cq->read_sl = read_sl;
	cq->read_dlid_path_bits = read_dlid_path_bits;
	return cq;
}
