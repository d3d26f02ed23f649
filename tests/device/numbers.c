/* SPDX-License-Identifier: BSD-2-Clause */
#include "device/numbers.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t partner;
static int line = -1;

void present_as_roce(void)
{
	setenv("IWCM_AS", "roce", true);
}

static void modify(const struct end *end, struct ibv_qp_attr attr, int mask)
{
	ck_assert_int_eq(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | mask), 0);
}

void initialise(const struct end *end)
{
	modify(end,
	       (struct ibv_qp_attr){ .qp_state = IBV_QPS_INIT,
	                             .port_num = 1,
	                             .qkey = QKEY,
	                             .qp_access_flags = ALL_ACCESS },
	       IBV_QP_PKEY_INDEX | IBV_QP_PORT |
	               (end->qp->qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
}

void make_end(struct end *end, struct ibv_pd *pd, enum ibv_qp_type type, struct ibv_srq *srq)
{
	end->channel = ibv_create_comp_channel(pd->context);
	end->cq = ibv_create_cq(pd->context, 2 * QUEUE_DEPTH, end, end->channel, 0);
	end->qp = ibv_create_qp(
		pd, &(struct ibv_qp_init_attr){ .send_cq = end->cq,
	                                        .recv_cq = end->cq,
	                                        .srq = srq,
	                                        .cap = { QUEUE_DEPTH, QUEUE_DEPTH, 2, 2 },
	                                        .qp_type = type,
	                                        .sq_sig_all = true });
	end->memory = calloc(1, LEN);
	end->mr = ibv_reg_mr(pd, end->memory, LEN, ALL_ACCESS);
	ck_assert(end->qp && end->mr);
	initialise(end);
}

static uint32_t psn_of(const struct end *end)
{
	return end->qp->qp_num ^ 0x5a5a5a;
}

struct card card_of(const struct end *end)
{
	struct card card = { .qp_num = end->qp->qp_num, .psn = psn_of(end), .region = *end->mr };

	ck_assert_int_eq(ibv_query_gid(end->qp->context, 1, 0, &card.gid), 0);
	return card;
}

static struct ibv_ah_attr address_of(const struct card *card)
{
	return (struct ibv_ah_attr){
		.grh = { .dgid = card->gid, .hop_limit = 9, .traffic_class = 32 },
		.is_global = card->gid.global.interface_id != 0,
		.port_num = 1
	};
}

void get_ready_to_receive(const struct end *end, struct card peer)
{
	const int for_uc = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	const enum ibv_qp_type type = end->qp->qp_type;

	modify(end,
	       (struct ibv_qp_attr){ .qp_state = IBV_QPS_RTR,
	                             .path_mtu = IBV_MTU_1024,
	                             .dest_qp_num = peer.qp_num,
	                             .rq_psn = peer.psn,
	                             .ah_attr = address_of(&peer) },
	       (type == IBV_QPT_RC ? TO_RTR : 0) | (type == IBV_QPT_UC ? for_uc : 0));
}

void get_ready_to_send(const struct end *end)
{
	modify(end,
	       (struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS,
	                             .sq_psn = psn_of(end),
	                             .timeout = 1,
	                             .rnr_retry = 7 },
	       end->qp->qp_type == IBV_QPT_RC ? TO_RTS : IBV_QP_SQ_PSN);
}

void get_ready(const struct end *end, struct card peer)
{
	get_ready_to_receive(end, peer);
	get_ready_to_send(end);
}

void make_ready_pair(enum ibv_qp_type type)
{
	struct ibv_pd *const pd = open_domain();

	make_end(&client, pd, type, NULL);
	make_end(&server, pd, type, NULL);
	get_ready(&client, card_of(&server));
	get_ready(&server, card_of(&client));
}

struct ibv_ah *handle_for(const struct end *from, struct card to)
{
	struct ibv_ah_attr attr = address_of(&to);
	struct ibv_ah *const handle = ibv_create_ah(from->qp->pd, &attr);

	ck_assert_ptr_nonnull(handle);
	return handle;
}

void post_datagram(const struct end *from, struct ibv_ah *handle, uint32_t qp_num, uint32_t qkey,
                   uint32_t len)
{
	require(try_post(from,
	                 (struct ibv_send_wr){ .opcode = IBV_WR_SEND,
	                                       .wr.ud = { handle, qp_num, qkey } },
	                 len, NULL) == 0);
}

void partner_start(void (*run)(void))
{
	int ends[2];

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
	partner = check_fork();
	line = ends[partner == 0];
	close(ends[partner != 0]);
	if (partner != 0)
		return;
	run();
	exit(0);
}

void partner_finish(void)
{
	int status;

	ck_assert(waitpid(partner, &status, 0) == partner && status == 0);
}

struct card swap_cards(struct card ours)
{
	struct card theirs;

	require(write(line, &ours, sizeof(ours)) == sizeof(ours));
	require(read(line, &theirs, sizeof(theirs)) == sizeof(theirs));
	return theirs;
}

void meet(void)
{
	swap_cards((struct card){ 0 });
}
