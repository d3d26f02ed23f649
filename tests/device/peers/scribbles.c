/* SPDX-License-Identifier: BSD-2-Clause */
/* A loopback partner that writes what it likes into the shared memory. */
#include <endian.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "support/peer.h"
#include "support/usage.h"

static void ring_bell(void)
{
	send(peer.fd, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* There is then no 0 to show where the input ends. */
static void fill_ring_all_round(const char *frame_hex)
{
	const struct bytes frame = hex(frame_hex);

	for (size_t at = RING_LEN; at > 0;) {
		uint8_t *const record = peer.writer.ring->bytes + (at -= RING_LINE);

		memcpy(record + sizeof(uint32_t), frame.data, frame.len);
		__atomic_store_n((uint32_t *)(void *)record, (uint32_t)frame.len, __ATOMIC_RELEASE);
	}
	ring_bell();
}

START_TEST(a_ring_of_good_frames_with_no_end_does_not_outlast_its_partner)
{
	start_with_bystander(ARGS(PEER_SETTINGS));
	peer_connect(OVER_MEMORY);
	post_receive(&server, 16);
	fill_ring_all_round("0401 0000 01000000 Z*12");
	expect_bystander_unharmed();
	peer_close();
	expect_completion(&server, IBV_WC_WR_FLUSH_ERR);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	await_quiet();
}

START_TEST(one_of_bad_frames_is_not_discarded_for_ever)
{
	start_with_bystander(ARGS(PEER_SETTINGS, "timeouts.close=10min"));
	peer_connect(OVER_MEMORY);
	fill_ring_all_round("0401 Z*18 01");
	peer_expect_terminate(0x1100);
	await_quiet();
	expect_bystander_unharmed();
}

static const uint64_t false_counts[] = { UINT64_MAX / 2, UINT64_MAX, 1ULL << 32 };

START_TEST(a_false_count_of_what_was_read_only_stalls_that_connection)
{
	start_with_bystander(ARGS(PEER_SETTINGS));
	peer_connect(OVER_MEMORY);
	peer.reader.ring->released = false_counts[_i];
	post_send(&server, IBV_WR_SEND, LEN, NULL);
	ring_bell();
	await_quiet();
	expect_bystander_unharmed();
	peer_close();
	expect_completion(&server, IBV_WC_WR_FLUSH_ERR);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
}

enum {
	HEADER_LEN = 20, /* of a Write */
	WINDOW_AT = 64 * 1024,
	WINDOW_LEN = 4096,
};

/* Flips one bit where it matters, for a moment or for good. */
static void scribble(uint8_t *record, unsigned int *seed)
{
	struct ring *const ring = &peer.rings[rand_r(seed) % 2];
	uint8_t *const places[] = {
		record + rand_r(seed) % (sizeof(uint32_t) + HEADER_LEN),
		record + rand_r(seed) % (sizeof(uint32_t) + HEADER_LEN),
		(uint8_t *)ring + rand_r(seed) % offsetof(struct ring, bytes),
		ring->bytes + rand_r(seed) % sizeof(ring->bytes),
	};
	uint8_t *const place = places[rand_r(seed) % ARRAY_LEN(places)];
	const uint8_t bit = (uint8_t)(1U << rand_r(seed) % 8);

	for (int flips = rand_r(seed) % 8 ? 200 : 201; flips > 0; flips--)
		__atomic_fetch_xor(place, bit, __ATOMIC_RELAXED);
}

/* The Writes fill the window, so that any longer or shifted one would show. */
static void write_and_scribble(const struct ibv_mr *window, unsigned int seed)
{
	static uint8_t frame[HEADER_LEN + WINDOW_LEN];

	memset(frame, 0xee, sizeof(frame));
	memcpy(frame, hex("0401 Z*10").data, 12);
	memcpy(frame + 4, &(uint32_t){ htole32(window->rkey) }, sizeof(uint32_t));
	memcpy(frame + 12, &(uint64_t){ htole64((uintptr_t)window->addr) }, sizeof(uint64_t));
	for (int i = 0; i < 200 && ring_room(&peer.writer, RING_LEN / 2) >= RING_LEN / 2; i++) {
		uint8_t *const record = peer.writer.ring->bytes + peer.writer.position % RING_LEN;

		peer_send_frame(frame, sizeof(frame));
		scribble(record, &seed);
		ibv_poll_cq(server.cq, 0, NULL);
	}
}

START_TEST(frames_that_change_while_they_are_read_stay_in_bounds)
{
	static const uint8_t zeros[WINDOW_AT];

	start_with_bystander(ARGS(PEER_SETTINGS, "timeouts.timewait=0", "data.receive_wait=0"));
	for (unsigned int seed = 0; seed < 50; seed++) {
		peer_connect(OVER_MEMORY);

		struct ibv_mr *const window = ibv_reg_mr(server.id->pd, server.memory + WINDOW_AT,
		                                         WINDOW_LEN, ALL_ACCESS);
		post_send(&server, IBV_WR_SEND, LEN, NULL);
		write_and_scribble(window, seed);
		peer_close();
		expect(&server, RDMA_CM_EVENT_DISCONNECTED);
		expect(&server, RDMA_CM_EVENT_TIMEWAIT_EXIT);
		next_completion(&server);
		ck_assert(memcmp(server.memory, zeros, WINDOW_AT) == 0);
		ck_assert(memcmp(server.memory + WINDOW_AT + WINDOW_LEN, zeros, WINDOW_AT) == 0);
		ibv_dereg_mr(window);
		dismantle(&server);
	}
	await_quiet();
	expect_bystander_unharmed();
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_test(tests, a_ring_of_good_frames_with_no_end_does_not_outlast_its_partner);
	tcase_add_test(tests, one_of_bad_frames_is_not_discarded_for_ever);
	add_table_test(tests, a_false_count_of_what_was_read_only_stalls_that_connection,
	               false_counts);
	tcase_add_test(tests, frames_that_change_while_they_are_read_stay_in_bounds);
}
