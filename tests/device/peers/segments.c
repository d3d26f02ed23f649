/* SPDX-License-Identifier: BSD-2-Clause */
/* How long a stranger's FPDUs are, and those of our own between two hosts. */
#include <netinet/tcp.h>
#include <unistd.h>

#include "common/bytes.h"
#include "device/peers/cable.h"
#include "support/network.h"
#include "support/peer.h"

enum {
	MTU = 1500,
	TCP_IP_LEN = 52, /* with timestamps */
	FRAMING_LEN = 6,
	MESSAGE_LEN = 20000,
};

static int connect_stranger(const char *setting)
{
	network_new();
	network_configure("ip link set lo mtu 1500");
	return connect_raw(ARGS(setting, "data.first_send_wait=0"));
}

/* Returns the length on the wire of a message's first FPDU, and checks that the rest match it. */
static size_t full_fpdu_len(int fd, enum ibv_wr_opcode opcode)
{
	enum {
		LAST = 0x40
	};
	static uint8_t fpdu[UINT16_MAX + FRAMING_LEN + 3];
	size_t first = 0;

	post_send(&server, opcode, MESSAGE_LEN, server.mr);
	do {
		require(recv(fd, fpdu, 2, MSG_WAITALL) == 2);

		const size_t len = roundup(get_be16(fpdu) + FRAMING_LEN, 4);
		require(recv(fd, fpdu + 2, len - 2, MSG_WAITALL) == (ssize_t)len - 2);
		first = first ? first : len;
		ck_assert((fpdu[2] & LAST)
		                  ? len <= first
		                  : len == first && len == get_be16(fpdu) + (size_t)FRAMING_LEN);
	} while (!(fpdu[2] & LAST));
	expect_completion(&server, IBV_WC_SUCCESS);
	return first;
}

START_TEST(a_stranger_s_fpdus_fill_a_segment_and_follow_the_mss)
{
	const enum ibv_wr_opcode opcode = _i ? IBV_WR_SEND : IBV_WR_RDMA_WRITE;
	const int fd = connect_stranger("log.level=info");

	ck_assert_uint_eq(full_fpdu_len(fd, opcode), MTU - TCP_IP_LEN);
	network_configure("ip link set lo mtu 1300");
	full_fpdu_len(fd, opcode); /* by which TCP finds that out */
	ck_assert_uint_eq(full_fpdu_len(fd, opcode), 1300 - TCP_IP_LEN);
}

START_TEST(whoever_asks_gets_large_ones)
{
	ck_assert_uint_gt(full_fpdu_len(connect_stranger("data.fpdu=large"), IBV_WR_SEND),
	                  MESSAGE_LEN);
}

static uint32_t segments_received(int fd)
{
	struct {
		uint8_t before[152];
		uint32_t data_segs_in; /* which glibc's struct tcp_info lacks */
	} info;
	socklen_t len = sizeof(info);

	require(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &len) == 0 && len == sizeof(info));
	return info.data_segs_in;
}

START_TEST(short_fpdus_that_are_posted_together_share_no_segment)
{
	enum {
		COUNT = 4,
		EMPTY_WRITE_LEN = 20,
	};
	const int fd = connect_stranger("log.level=info");
	const uint32_t before = segments_received(fd);
	struct ibv_send_wr chain[COUNT];
	struct ibv_send_wr *bad;
	uint8_t bytes[COUNT * EMPTY_WRITE_LEN];

	for (int i = 0; i < COUNT; i++)
		chain[i] = (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE,
			                         .next = i + 1 < COUNT ? &chain[i + 1] : NULL };
	ck_assert_int_eq(ibv_post_send(server.qp, chain, &bad), 0);
	ck_assert_int_eq(recv(fd, bytes, sizeof(bytes), MSG_WAITALL), sizeof(bytes));
	/* TCP may send the last one again, if the machine is slow to acknowledge it. */
	ck_assert_uint_ge(segments_received(fd) - before, COUNT);
}

static uint64_t bytes_sent_by(const struct end *end)
{
	struct iwcm_channel *const channel = iwcm_open(NULL, 0);
	struct iwcm_id_detail detail = { 0 };

	while (detail.info.qp_num != end->qp->qp_num)
		require(iwcm_show_id(channel, detail.info.number + 1, &detail) == 0);
	iwcm_close(channel);
	return detail.tcp.bytes_sent;
}

/* Small FPDUs add 1.7% to the bytes, and large ones 0.04%. */
START_TEST(our_own_on_another_host_get_large_ones_unless_told_otherwise)
{
	cable_lay();
	daemon_start(ARGS(_i ? "data.fpdu=mss" : "data.fpdu=auto"));
	address = enter_host(FAR);
	listen_at_address();
	enter_host(NEAR);
	dial(NULL);
	accept_next();
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
	for (int i = 0; i < 2; i++) {
		const struct end *const from = i ? &client : &server;
		const struct end *const to = i ? &server : &client;

		post_receive(to, 1000000);
		post_send(from, IBV_WR_SEND, 1000000, NULL);
		expect_completion(from, IBV_WC_SUCCESS);
		expect_completion(to, IBV_WC_SUCCESS);
		ck_assert_int_eq(bytes_sent_by(from) > 1010000, _i);
	}
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, a_stranger_s_fpdus_fill_a_segment_and_follow_the_mss, false,
	                    true + 1);
	tcase_add_test(tests, whoever_asks_gets_large_ones);
	tcase_add_test(tests, short_fpdus_that_are_posted_together_share_no_segment);
	tcase_add_loop_test(tests, our_own_on_another_host_get_large_ones_unless_told_otherwise,
	                    false, true + 1);
}
