/* SPDX-License-Identifier: BSD-2-Clause */
#include "engine/traffic.h"

struct report traffic_report;

static _Atomic uint64_t bytes_sent;
static _Atomic uint64_t bytes_received;
static _Atomic uint64_t dropped;

SLOW_PATH void traffic_collect(struct endpoint *endpoint)
{
	struct iwcm_traffic *const traffic = &endpoint->conn.traffic;
	struct responder *const responder = &endpoint->qp.responder;

	if (traffic->bytes_sent == 0 && traffic->bytes_received == 0 && responder->dropped == 0)
		return;
	bytes_sent += traffic->bytes_sent;
	bytes_received += traffic->bytes_received;
	dropped += responder->dropped;
	*traffic = (struct iwcm_traffic){ 0 };
	responder->dropped = 0;
	reports_add(&traffic_report);
}

struct iwcm_traffic traffic_take(void)
{
	return (struct iwcm_traffic){ atomic_exchange(&bytes_sent, 0),
		                      atomic_exchange(&bytes_received, 0),
		                      atomic_exchange(&dropped, 0) };
}
