/* SPDX-License-Identifier: BSD-2-Clause */
/* Verbs that we lack. Each must be here all the same: the stock one would crash on our objects. */
#include "control/verbose.h"
#include "verbs/device.h"

#define NO_OBJECT(type, name, ...)                                                                 \
	struct type *name(__VA_ARGS__)                                                             \
	{                                                                                          \
		return refuse_null(EOPNOTSUPP, "the device does not have that");                   \
	}

#define NO_ACTION(name, ...)                                                                       \
	int name(__VA_ARGS__)                                                                      \
	{                                                                                          \
		return refuse_code(EOPNOTSUPP, "the device does not have that");                   \
	}

/* For verbs that are newer than rdma-core 44, which our headers may or may not declare. */
#define LATER(type, result, name)                                                                  \
	type refuse_##name(void) __asm__(#name);                                                   \
	type refuse_##name(void)                                                                   \
	{                                                                                          \
		say_refusal(#name, EOPNOTSUPP, "the device does not have that");                   \
		return result;                                                                     \
	}

/* clang-format off */
NO_OBJECT(ibv_mr, ibv_reg_dmabuf_mr, struct ibv_pd *pd, uint64_t offset, size_t length,
	  uint64_t iova, int fd, int access)
NO_OBJECT(ibv_context, ibv_import_device, int cmd_fd)
NO_OBJECT(ibv_pd, ibv_import_pd, struct ibv_context *context, uint32_t pd_handle)
NO_OBJECT(ibv_mr, ibv_import_mr, struct ibv_pd *pd, uint32_t mr_handle)
NO_OBJECT(ibv_dm, ibv_import_dm, struct ibv_context *context, uint32_t dm_handle)

NO_ACTION(ibv_detach_mcast, struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
NO_ACTION(ibv_resolve_eth_l2_from_gid, struct ibv_context *context, struct ibv_ah_attr *attr,
	  uint8_t eth_mac[ETHERNET_LL_SIZE], uint16_t *vid)

LATER(void *, NULL, ibv_alloc_dmah)
LATER(void *, NULL, ibv_create_comp_cntr)
LATER(int, -1, ibv_dm_export_dmabuf_fd)
LATER(int, EOPNOTSUPP, _ibv_query_comp_cntr_caps)
LATER(int, EOPNOTSUPP, ibv_dealloc_dmah)
LATER(int, EOPNOTSUPP, ibv_destroy_comp_cntr)
LATER(int, EOPNOTSUPP, ibv_inc_comp_cntr)
LATER(int, EOPNOTSUPP, ibv_inc_err_comp_cntr)
LATER(int, EOPNOTSUPP, ibv_qp_attach_comp_cntr)
LATER(int, EOPNOTSUPP, ibv_query_port_speed)
LATER(int, EOPNOTSUPP, ibv_read_comp_cntr)
LATER(int, EOPNOTSUPP, ibv_read_err_comp_cntr)
LATER(int, EOPNOTSUPP, ibv_set_comp_cntr)
LATER(int, EOPNOTSUPP, ibv_set_err_comp_cntr)
/* clang-format on */

int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	verbose_unsupported("multicast");
	return fail_code(EOPNOTSUPP);
}

/* Nothing can be imported, so these are never called rightly, and leave the object as it is. */

void ibv_unimport_pd(struct ibv_pd *pd)
{
}

void ibv_unimport_mr(struct ibv_mr *mr)
{
}

void ibv_unimport_dm(struct ibv_dm *dm)
{
}

int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
	return 0; /* only a message's last bytes are sure to land last */
}

/* librdmacm tries these two for every QP, so run -v keeps quiet about them. */
int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	return fail_code(EOPNOTSUPP);
}

int ibv_set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	return fail_code(EOPNOTSUPP);
}
