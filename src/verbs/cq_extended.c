/* SPDX-License-Identifier: BSD-2-Clause */
/* Extended completion queues: a cursor over a plain one. */
#include "verbs/cq.h"

#include "common/clock.h"
#include "verbs/domain.h"

enum {
	WITH_STAMPS =
		IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK,
};

static struct verbs_cq *cq_of(struct ibv_cq_ex *cq)
{
	return verbs_cq_of(ibv_cq_ex_to_cq(cq));
}

static int next_poll(struct ibv_cq_ex *cq)
{
	struct ibv_wc *const current = &cq_of(cq)->current;
	const int count = verbs_cq_take(cq_of(cq), 1, current);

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

static uint64_t read_completion_ts(struct ibv_cq_ex *cq)
{
	return cq_of(cq)->served.cq.last_stamp.monotonic_ns;
}

static uint64_t read_completion_wallclock_ns(struct ibv_cq_ex *cq)
{
	return cq_of(cq)->served.cq.last_stamp.wall_ns;
}

static struct stamp stamp_now(void)
{
	struct timespec wall;

	clock_gettime(CLOCK_REALTIME, &wall);
	return (struct stamp){ clock_now_ns(),
		               (uint64_t)wall.tv_sec * NS_PER_S + (uint64_t)wall.tv_nsec };
}

static void equip(struct ibv_cq_ex *cq)
{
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
	cq->read_completion_ts = read_completion_ts;
	cq->read_completion_wallclock_ns = read_completion_wallclock_ns;
}

static int check_init_attr(const struct ibv_cq_init_attr_ex *attr)
{
	static const char call[] = "ibv_create_cq_ex";
	const uint32_t flags = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;

	if ((attr->wc_flags & ~((uint64_t)IBV_WC_STANDARD_FLAGS | WITH_STAMPS)) ||
	    (attr->comp_mask &
	     ~(uint32_t)(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD)) ||
	    (flags & ~(uint32_t)IBV_CREATE_CQ_ATTR_SINGLE_THREADED))
		return say_refusal(call, EOPNOTSUPP,
		                   "the device lacks something in wc_flags, comp_mask or flags");
	if (!(attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD))
		return 0;
	return attr->parent_domain && pd_is_parent_domain(attr->parent_domain)
	               ? 0
	               : say_refusal(call, EINVAL,
	                             "parent_domain is not from ibv_alloc_parent_domain");
}

struct ibv_cq_ex *verbs_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	const int error = check_init_attr(attr);

	if (error)
		return fail_null(error);

	struct ibv_cq *const plain = ibv_create_cq(context, (int)attr->cqe, attr->cq_context,
	                                           attr->channel, (int)attr->comp_vector);
	if (!plain)
		return NULL;

	struct verbs_cq *const cq = verbs_cq_of(plain);
	if ((attr->wc_flags & WITH_STAMPS) && !cq_set_clock(&cq->served.cq, stamp_now)) {
		ibv_destroy_cq(plain);
		return fail_null(ENOMEM);
	}
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) {
		cq->parent_domain = attr->parent_domain;
		pd_hold(cq->parent_domain);
	}
	equip(&cq->extended);
	return &cq->extended;
}
