/* SPDX-License-Identifier: BSD-2-Clause */
/* The GRH of a received datagram, for both kinds of address. */
#include <arpa/inet.h>
#include <string.h>

#include "core/datagram.h"
#include "support/test.h"

static const struct {
	const char *source;
	const char *destination;
	uint8_t sl;
	const char *grh;
} headers[] = {
	{ "::ffff:192.0.2.1", "::ffff:192.0.2.7", 2,
	  "Z*20 4520 0037 0000 4000 0911 ed8d c0000201 c0000207" },
	{ "2001:db8::1", "2001:db8::7", 1,
	  "62000000 0023 11 09 20010db8 Z*11 01 20010db8 Z*11 07" },
};

static void ignore_signal(struct cq *cq, enum cq_signal signal)
{
}

START_TEST(it_is_that_of_roce_v2_and_reads_back)
{
	static struct region_table regions;
	static uint8_t memory[GRH_LEN + 3];
	struct ibv_sge sge = { 0, sizeof(memory), 1 };
	struct origin origin = { .qp_num = 5 };
	struct origin read;
	uint8_t traffic_class;
	struct ibv_wc wc;
	struct cq cq;
	struct qp qp;

	inet_pton(AF_INET6, headers[_i].source, &origin.source);
	inet_pton(AF_INET6, headers[_i].destination, &origin.destination);
	region_add(
		&regions, 1,
		&(struct region_spec){ NULL, memory, 0, sizeof(memory), IBV_ACCESS_LOCAL_WRITE });
	cq_init(&cq, 1, ignore_signal);
	qp_init(&qp, &(struct qp_config){ .service = SERVICE_UD,
	                                  .keys.regions = &regions,
	                                  .send_cq = &cq,
	                                  .recv_cq = &cq,
	                                  .cap = { 0, 1, 1, 1 } });
	qp_post_receive(&qp, &(struct ibv_recv_wr){ .sg_list = &sge, .num_sge = 1 }, NULL);

	const struct datagram datagram = {
		.traffic_class = 32, .hop_limit = 9, .len = 3, .bytes = (const uint8_t *)"abc"
	};
	ck_assert_int_eq(qp_receive_datagram(&qp, &origin, &datagram, true), DATAGRAM_DROPPED);
	qp_modify(&qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTR }, IBV_QP_STATE,
	          &(enum qp_action){ 0 });
	ck_assert_int_eq(qp_receive_datagram(&qp, &origin, &datagram, true), DATAGRAM_PLACED);
	assert_bytes(memory, GRH_LEN, headers[_i].grh);
	ck_assert_int_eq(qp_receive_datagram(&qp, &origin, &datagram, true), DATAGRAM_WAITS);
	ck_assert(cq_poll(&cq, 1, &wc) == 1 && wc.sl == headers[_i].sl && wc.src_qp == 5);
	ck_assert_int_eq(qp_receive_datagram(&qp, &origin, &datagram, true), DATAGRAM_DROPPED);

	ck_assert(grh_decode((const struct ibv_grh *)memory, &read, &traffic_class));
	ck_assert(traffic_class == 32 &&
	          memcmp(&read, &origin, offsetof(struct origin, qp_num)) == 0);
	ck_assert(!grh_decode(&(struct ibv_grh){ 0 }, &read, &traffic_class));
	qp_destroy(&qp);
	cq_destroy(&cq);
}

void add_tests(TCase *tests)
{
	add_table_test(tests, it_is_that_of_roce_v2_and_reads_back, headers);
}
