/* SPDX-License-Identifier: BSD-2-Clause */
/* Calls of rdma-core 65 that none of its programs makes. newest.sh builds this with its headers. */
#include <err.h>
#include <errno.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>

#define MUST(condition) ((condition) ? (void)0 : err(EXIT_FAILURE, "%s", #condition))

/* The installed headers, which the linters use, may be older. */
#ifdef RAI_DNS
static void write_an_event(struct rdma_cm_id *id)
{
	const uint64_t argument = 0x0123456789abcdef;
	struct rdma_cm_event *event;

	MUST(rdma_write_cm_event(id, RDMA_CM_EVENT_USER, -5, argument) == 0);
	MUST(rdma_get_cm_event(id->channel, &event) == 0);
	MUST(event->event == RDMA_CM_EVENT_USER && event->id == id);
	MUST(event->status == -5 && event->param.arg == argument);
	rdma_ack_cm_event(event);
}

static void resolve_a_name(struct rdma_cm_id *id)
{
	const struct rdma_addrinfo hints = { .ai_flags = RAI_DNS | RAI_NUMERICHOST,
		                             .ai_port_space = RDMA_PS_TCP };
	struct rdma_addrinfo *found;
	struct rdma_cm_event *event;

	MUST(rdma_resolve_addrinfo(id, "127.0.0.1", "7471", &hints) == 0);
	MUST(rdma_get_cm_event(id->channel, &event) == 0);
	MUST(event->event == RDMA_CM_EVENT_ADDRINFO_RESOLVED && event->status == 0);
	rdma_ack_cm_event(event);
	MUST(rdma_query_addrinfo(id, &found) == 0 && found->ai_dst_addr->sa_family == AF_INET);
}

static void register_a_buffer(struct ibv_pd *pd)
{
	struct ibv_mr_init_attr attr = { .length = 100,
		                         .comp_mask = IBV_REG_MR_MASK_ADDR | IBV_REG_MR_MASK_BUF };
	struct ibv_mr *mr;

	MUST(attr.addr = ibv_alloc_buf(pd, attr.length, &attr.buf));
	MUST((mr = ibv_reg_mr_ex(pd, &attr)) && mr->addr == attr.addr && mr->length == 100);
	MUST(ibv_dereg_mr(mr) == 0);
	attr.length++;
	MUST(!ibv_reg_mr_ex(pd, &attr) && errno == EINVAL);
	ibv_free_buf(attr.buf);
}

static void ask_for_what_is_lacking(struct ibv_context *device)
{
	uint64_t speed;

	MUST(!ibv_alloc_dmah(device, &(struct ibv_dmah_init_attr){ 0 }) && errno == EOPNOTSUPP);
	MUST(!ibv_create_comp_cntr(device, &(struct ibv_comp_cntr_init_attr){ 0 }) &&
	     errno == EOPNOTSUPP);
	MUST(ibv_query_port_speed(device, 1, &speed) == EOPNOTSUPP);
}

int main(void)
{
	struct ibv_context **const devices = rdma_get_devices(NULL);
	struct rdma_cm_id *id;

	MUST(devices && rdma_create_id(rdma_create_event_channel(), &id, NULL, RDMA_PS_TCP) == 0);
	write_an_event(id);
	resolve_a_name(id);
	/* Destroying waits until as many events are acknowledged as the device has counted. */
	MUST(rdma_write_cm_event(id, RDMA_CM_EVENT_USER, 0, 0) == 0 && rdma_destroy_id(id) == 0);
	register_a_buffer(ibv_alloc_pd(devices[0]));
	ask_for_what_is_lacking(devices[0]);
	return EXIT_SUCCESS;
}
#endif
