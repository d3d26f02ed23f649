/* SPDX-License-Identifier: BSD-2-Clause */
/* The words of verbs, for the device's messages and for iwcmctl. */
#ifndef CORE_NAMES_H
#define CORE_NAMES_H

#include <infiniband/verbs.h>
#include <iwcm/records.h>
#include <stdbool.h>

/* Such as "rem_access_err", "RTS", "Write" and "ibv_reg_mr". Each may be "unknown". */
const char *status_name(enum ibv_wc_status status);
const char *qp_state_name(enum ibv_qp_state state);
const char *opcode_name(enum ibv_wc_opcode opcode);
const char *call_name(enum iwcm_call call);

/* Whether only the peer of an RC QP, or its silence, can bring it about. */
static inline bool status_is_remote(enum ibv_wc_status status)
{
	return status == IBV_WC_BAD_RESP_ERR ||
	       (status >= IBV_WC_REM_INV_REQ_ERR && status <= IBV_WC_RNR_RETRY_EXC_ERR) ||
	       status == IBV_WC_RESP_TIMEOUT_ERR;
}

#endif
