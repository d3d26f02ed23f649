/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/names.h"

#include "common/util.h"

const char *status_name(enum ibv_wc_status status)
{
	static const char *const names[] = {
		[IBV_WC_SUCCESS] = "success",
		[IBV_WC_LOC_LEN_ERR] = "loc_len_err",
		[IBV_WC_LOC_QP_OP_ERR] = "loc_qp_op_err",
		[IBV_WC_LOC_PROT_ERR] = "loc_prot_err",
		[IBV_WC_WR_FLUSH_ERR] = "wr_flush_err",
		[IBV_WC_MW_BIND_ERR] = "mw_bind_err",
		[IBV_WC_BAD_RESP_ERR] = "bad_resp_err",
		[IBV_WC_LOC_ACCESS_ERR] = "loc_access_err",
		[IBV_WC_REM_INV_REQ_ERR] = "rem_inv_req_err",
		[IBV_WC_REM_ACCESS_ERR] = "rem_access_err",
		[IBV_WC_REM_OP_ERR] = "rem_op_err",
		[IBV_WC_RETRY_EXC_ERR] = "retry_exc_err",
		[IBV_WC_RNR_RETRY_EXC_ERR] = "rnr_retry_exc_err",
		[IBV_WC_FATAL_ERR] = "fatal_err",
		[IBV_WC_RESP_TIMEOUT_ERR] = "resp_timeout_err",
		[IBV_WC_GENERAL_ERR] = "general_err",
	};

	return NAME_IN(names, status);
}

const char *qp_state_name(enum ibv_qp_state state)
{
	static const char *const names[] = {
		[IBV_QPS_RESET] = "RESET", [IBV_QPS_INIT] = "INIT", [IBV_QPS_RTR] = "RTR",
		[IBV_QPS_RTS] = "RTS",     [IBV_QPS_SQD] = "SQD",   [IBV_QPS_SQE] = "SQE",
		[IBV_QPS_ERR] = "ERR",
	};

	return NAME_IN(names, state);
}

const char *opcode_name(enum ibv_wc_opcode opcode)
{
	static const char *const names[] = {
		[IBV_WC_SEND] = "Send",
		[IBV_WC_RDMA_WRITE] = "Write",
		[IBV_WC_RDMA_READ] = "Read",
		[IBV_WC_COMP_SWAP] = "compare-and-swap",
		[IBV_WC_FETCH_ADD] = "fetch-and-add",
		[IBV_WC_BIND_MW] = "bind",
		[IBV_WC_LOCAL_INV] = "invalidation",
		[IBV_WC_ATOMIC_WRITE] = "Atomic Write",
	};

	return opcode & IBV_WC_RECV ? "receive" : NAME_IN(names, opcode);
}

const char *call_name(enum iwcm_call call)
{
	static const char *const names[IWCM_CALL_COUNT] = {
		[IWCM_CALL_OPEN_DEVICE] = "ibv_open_device",
		[IWCM_CALL_QUERY_DEVICE] = "ibv_query_device",
		[IWCM_CALL_QUERY_PORT] = "ibv_query_port",
		[IWCM_CALL_ALLOC_PD] = "ibv_alloc_pd",
		[IWCM_CALL_REG_MR] = "ibv_reg_mr",
		[IWCM_CALL_DEREG_MR] = "ibv_dereg_mr",
		[IWCM_CALL_ALLOC_MW] = "ibv_alloc_mw",
		[IWCM_CALL_CREATE_COMP_CHANNEL] = "ibv_create_comp_channel",
		[IWCM_CALL_CREATE_CQ] = "ibv_create_cq",
		[IWCM_CALL_DESTROY_CQ] = "ibv_destroy_cq",
		[IWCM_CALL_CREATE_SRQ] = "ibv_create_srq",
		[IWCM_CALL_CREATE_AH] = "ibv_create_ah",
		[IWCM_CALL_CREATE_QP] = "ibv_create_qp",
		[IWCM_CALL_MODIFY_QP] = "ibv_modify_qp",
		[IWCM_CALL_DESTROY_QP] = "ibv_destroy_qp",
		[IWCM_CALL_POST_SEND] = "ibv_post_send",
		[IWCM_CALL_POST_RECV] = "ibv_post_recv",
		[IWCM_CALL_POST_SRQ_RECV] = "ibv_post_srq_recv",
		[IWCM_CALL_POLL_CQ] = "ibv_poll_cq",
		[IWCM_CALL_REQ_NOTIFY_CQ] = "ibv_req_notify_cq",
		[IWCM_CALL_BIND_ADDR] = "rdma_bind_addr",
		[IWCM_CALL_RESOLVE_ADDR] = "rdma_resolve_addr",
		[IWCM_CALL_RESOLVE_ROUTE] = "rdma_resolve_route",
		[IWCM_CALL_LISTEN] = "rdma_listen",
		[IWCM_CALL_CONNECT] = "rdma_connect",
		[IWCM_CALL_ACCEPT] = "rdma_accept",
	};

	return NAME_IN(names, call);
}
