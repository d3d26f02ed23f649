/* SPDX-License-Identifier: BSD-2-Clause */
/* Two RDMAP streams back to back, and one against segments that a peer should not send. */
#include <errno.h>
#include <stdalign.h>
#include <string.h>

#include "rdmap/stream.h"
#include "support/test.h"

enum {
	MEMORY_LEN = 0x1000,
	GUARD_LEN = 64,
	BASE = 0x1000,
	SEGMENT = 128,
	/* Keys. The responder's memory is registered under each of the last four. */
	KEY_INITIATOR = 0x10,
	KEY_ALL = 0x11,
	KEY_READ_ONLY = 0x12,
	KEY_WRITE_ONLY = 0x13,
	KEY_FOREIGN = 0x14,
};

struct end {
	struct rdmap_stream stream;
	alignas(uint64_t) uint8_t guarded[GUARD_LEN + MEMORY_LEN + GUARD_LEN];
	uint8_t *memory;
	struct rdmap_completion done[16];
	size_t done_count;
	struct bytes last_sent;
};

static struct region_table regions;
static struct end initiator;
static struct end responder;
static bool by_hand;

static bool complete(void *context, const struct rdmap_completion *completion)
{
	struct end *const end = context;

	end->done[end->done_count++] = *completion;
	return true;
}

static void add_region(uint32_t key, const void *domain, uint8_t *memory, unsigned int rights)
{
	const struct region_spec spec = { domain, memory, BASE, MEMORY_LEN, rights };

	ck_assert_int_eq(region_add(&regions, key, &spec), 0);
}

static void start(enum rdmap_work rtr)
{
	const unsigned int writable = REGION_LOCAL_WRITE | REGION_REMOTE_WRITE;
	struct end *const ends[] = { &initiator, &responder };

	for (size_t i = 0; i < ARRAY_LEN(ends); i++) {
		const struct rdmap_config config = { &regions, ends[i],           8, 8, 4, 4, 32,
			                             complete, .context = ends[i] };
		const struct rdmap_terms terms = { i == 0, rtr, 2, 2, by_hand, by_hand };

		ends[i]->memory = ends[i]->guarded + GUARD_LEN;
		ck_assert_int_eq(rdmap_init(&ends[i]->stream, &config), 0);
		ck_assert_int_eq(rdmap_start(&ends[i]->stream, &terms), 0);
	}
	for (size_t i = 0; i < MEMORY_LEN; i++)
		initiator.memory[i] = (uint8_t)(i % 251 + 1);
	add_region(KEY_INITIATOR, &initiator, initiator.memory, REGION_LOCAL_WRITE);
	add_region(KEY_ALL, &responder, responder.memory, REGION_LOCAL_WRITE | REGION_REMOTE_ALL);
	add_region(KEY_READ_ONLY, &responder, responder.memory, REGION_REMOTE_READ);
	add_region(KEY_WRITE_ONLY, &responder, responder.memory, writable);
	add_region(KEY_FOREIGN, NULL, responder.memory, writable | REGION_REMOTE_READ);
}

/* Moves all that from has to send. With to NULL it is dropped. Returns the number of segments. */
static size_t carry(struct end *from, struct end *to)
{
	struct bytes *const wire = &from->last_sent;
	struct rdmap_batch batch;
	size_t count = 0;

	while (rdmap_fill(&from->stream, &batch, SEGMENT, 1000)) {
		for (size_t i = 0; i < batch.segment_count; i++, count++) {
			const struct rdmap_segment *const segment = &batch.segments[i];

			wire->len = 0;
			for (size_t j = 0; j < segment->piece_count; j++) {
				memcpy(wire->data + wire->len, segment->pieces[j].iov_base,
				       segment->pieces[j].iov_len);
				wire->len += segment->pieces[j].iov_len;
			}
			ck_assert(wire->len == segment->len && wire->len <= SEGMENT);
			if (to)
				ck_assert(rdmap_receive(&to->stream, wire->data, wire->len, false));
		}
		rdmap_batch_release(&batch);
		rdmap_taken(&from->stream);
	}
	return count;
}

static void settle(void)
{
	while (carry(&initiator, &responder) + carry(&responder, &initiator) > 0)
		continue;
}

static int post(struct end *end, enum rdmap_work work, uint32_t at, uint32_t len)
{
	const struct rdmap_request request = { .id = at,
		                               .work = work,
		                               .signalled = true,
		                               .remote_key = KEY_ALL,
		                               .remote_address = BASE + at,
		                               .sge_count = 1 };
	const struct rdmap_sge sge = { BASE + at, len,
		                       end == &initiator ? KEY_INITIATOR : KEY_ALL };

	return rdmap_post(&end->stream, &request, &sge);
}

static void assert_done(const struct end *end, size_t index, enum rdmap_work work,
                        enum rdmap_status status)
{
	ck_assert_uint_gt(end->done_count, index);
	ck_assert_int_eq(end->done[index].work, work);
	ck_assert_int_eq(end->done[index].status, status);
}

static bool inject(struct end *end, const char *segment, bool may_wait)
{
	const struct bytes bytes = hex(segment);

	return rdmap_receive(&end->stream, bytes.data, bytes.len, may_wait);
}

static const uint32_t lengths[] = { 0, 1, 110, 111, 114, 115, 1000, 2048 };

START_TEST(each_verb_moves_its_bytes)
{
	const uint32_t len = lengths[_i];

	start(RDMAP_WORK_NONE);
	post(&responder, RDMAP_WORK_RECEIVE, 0, 2048);
	post(&initiator, RDMAP_WORK_WRITE, 2048, len);
	post(&initiator, RDMAP_WORK_SEND, 0, len);
	settle();
	assert_done(&responder, 0, RDMAP_WORK_RECEIVE, RDMAP_SUCCESS);
	ck_assert_uint_eq(responder.done[0].len, len);
	ck_assert_mem_eq(responder.memory, initiator.memory, len);
	ck_assert_mem_eq(responder.memory + 2048, initiator.memory + 2048, len);
	ck_assert_int_eq(responder.memory[2048 + len], 0);

	memset(initiator.memory, 0, MEMORY_LEN);
	post(&initiator, RDMAP_WORK_READ, 0, len);
	settle();
	assert_done(&initiator, 2, RDMAP_WORK_READ, RDMAP_SUCCESS);
	ck_assert_mem_eq(initiator.memory, responder.memory, len);
	ck_assert_int_eq(initiator.memory[len], 0);
}

START_TEST(lists_gather_and_scatter)
{
	const struct rdmap_sge from[] = { { BASE + 500, 100, KEY_INITIATOR },
		                          { 0, 0, 0 },
		                          { BASE, 200, KEY_INITIATOR } };
	const struct rdmap_sge to[] = { { BASE + 1000, 150, KEY_ALL }, { BASE, 500, KEY_ALL } };

	start(RDMAP_WORK_NONE);
	rdmap_post(&responder.stream,
	           &(struct rdmap_request){ .work = RDMAP_WORK_RECEIVE, .sge_count = 2 }, to);
	rdmap_post(&initiator.stream,
	           &(struct rdmap_request){ .work = RDMAP_WORK_SEND, .sge_count = 3 }, from);
	settle();
	ck_assert_uint_eq(initiator.done_count, 0); /* it was not signalled */
	ck_assert_mem_eq(responder.memory + 1000, initiator.memory + 500, 100);
	ck_assert_mem_eq(responder.memory + 1100, initiator.memory, 50);
	ck_assert_mem_eq(responder.memory, initiator.memory + 50, 150);
}

static const struct {
	enum rdmap_work work;
	const char *segment;
} rtrs[] = {
	{ RDMAP_WORK_WRITE, "c140 00000001 Z*8" },
	{ RDMAP_WORK_READ, "4141 00000000 00000001 00000001 00000000 00000001 Z*12 00000001 Z*8" },
	{ RDMAP_WORK_SEND, "4143 00000000 00000000 00000001 00000000" },
};

START_TEST(the_rtr_stays_hidden)
{
	start(rtrs[_i].work);
	post(&responder, RDMAP_WORK_RECEIVE, 0, 8);
	ck_assert_uint_eq(carry(&initiator, &responder), 1);
	assert_bytes(initiator.last_sent.data, initiator.last_sent.len, rtrs[_i].segment);
	ck_assert(responder.stream.heard_peer);
	post(&initiator, RDMAP_WORK_READ, 8, 8);
	post(&initiator, RDMAP_WORK_SEND, 0, 8);
	settle();
	ck_assert(initiator.done_count == 2 && responder.done_count == 1);
	assert_done(&initiator, 0, RDMAP_WORK_READ, RDMAP_SUCCESS);
	ck_assert_uint_eq(responder.done[0].len, 8);
}

START_TEST(reads_keep_to_the_ord_and_work_completes_in_order)
{
	start(RDMAP_WORK_NONE);
	post(&initiator, RDMAP_WORK_READ, 0, 8);
	post(&initiator, RDMAP_WORK_WRITE, 8, 8);
	post(&initiator, RDMAP_WORK_READ, 16, 8);
	post(&initiator, RDMAP_WORK_READ, 24, 8);
	ck_assert_uint_eq(carry(&initiator, &responder), 3);
	ck_assert_uint_eq(initiator.done_count, 0);
	settle();
	ck_assert_uint_eq(initiator.done_count, 4);
	for (size_t i = 0; i < 4; i++)
		ck_assert(initiator.done[i].id == 8 * i &&
		          initiator.done[i].status == RDMAP_SUCCESS);
}

START_TEST(a_fence_waits_for_reads)
{
	start(RDMAP_WORK_NONE);
	post(&initiator, RDMAP_WORK_READ, 0, 8);
	rdmap_post(&initiator.stream,
	           &(struct rdmap_request){ .work = RDMAP_WORK_WRITE, .fenced = true }, NULL);
	ck_assert_uint_eq(carry(&initiator, &responder), 1);
	carry(&responder, &initiator);
	ck_assert_uint_eq(carry(&initiator, &responder), 1);
}

#define SEND "4143 00000000 00000000 00000001 00000000"
#define READ(len, stag, to) "4141 00000000 00000001 00000001 00000000 00000007 Z*8 " len stag to
#define ATOMIC(op, stag, to)                                                                       \
	"414a 00000000 00000001 00000001 00000000 0000000" op " 00000001" stag to
#define PLUS_ONE "0000000000000001 Z*16 ffffffffffffffff"

/* The responder has one receive of 4 bytes posted. */
static const struct {
	const char *segment;
	uint16_t code;
} offences[] = {
	{ "c140 00000099 0000000000001000 ff", 0x1100 },
	{ "c140 00040011 0000000000001000 ff", 0x1100 }, /* a key that shares a good one's slot */
	{ "c140 00000000 0000000000001000 ff", 0x1100 },
	{ "c140 00000012 0000000000001000 ff", 0x1100 },
	{ "c140 00000011 0000000000000fff ffff", 0x1101 },
	{ "c140 00000011 0000000000001fff ffff", 0x1101 },
	{ "c140 00000014 0000000000001000 ff", 0x1102 },
	{ "c140 00000011 ffffffffffffffff ffff", 0x1103 },
	{ "c240 00000011 0000000000001000 ff", 0x1104 },
	{ "c142 00000011 0000000000001000 ff", 0x1100 }, /* a Response that nobody asked for */
	{ "c143 00000011 0000000000001000 ff", 0x0206 },
	{ "c180 00000011 0000000000001000 ff", 0x0205 },
	{ READ("00000001", "00000099", "0000000000001000"), 0x0100 },
	{ READ("00001001", "00000011", "0000000000001000"), 0x0101 },
	{ READ("00000001", "00000013", "0000000000001000"), 0x0102 },
	{ READ("00000001", "00000014", "0000000000001000"), 0x0103 },
	{ READ("ffffffff", "00000011", "ffffffffffffff00"), 0x0104 },
	{ READ("00000001", "00000011", "00000000000010"), 0x0207 },
	{ "4144 00000099 00000000 00000001 00000000", 0x0109 },
	{ "4144 00000014 00000000 00000001 00000000", 0x0109 },
	{ "4148 00000000 00000000 00000001 00000000 Z*4", 0x0207 },
	{ "4148 00000000 00000000 00000001 00000001 Z*8", 0x1204 },
	{ ATOMIC("0", "00000099", "0000000000001000") PLUS_ONE, 0x0100 },
	{ ATOMIC("0", "00000011", "0000000000002000") PLUS_ONE, 0x0101 },
	{ ATOMIC("0", "00000013", "0000000000001000") PLUS_ONE, 0x0102 },
	{ ATOMIC("0", "00000011", "0000000000001004") PLUS_ONE, 0x0207 },
	{ ATOMIC("0", "00000011", "0000000000001000") PLUS_ONE "00", 0x0207 },
	{ ATOMIC("1", "00000011", "0000000000001000") PLUS_ONE, 0x0206 },
	{ "414b 00000000 00000003 00000001 00000000 Z*12", 0x0206 }, /* nobody asked for it */
	{ "414c 00000000 00000000 00000001 00000000", 0x0206 },
	{ "414d 00000000 00000000 00000001 00000000", 0x0206 }, /* ours alone, from a stranger */
	{ "414f 00000000 00000003 00000001 00000000", 0x0206 },
	{ "4143 00000000 00000004 00000001 00000000", 0x1201 },
	{ "4143 00000000 00000003 00000001 00000000", 0x1201 },
	{ "4143 00000000 00000001 00000001 00000000", 0x1201 },
	{ "4143 00000000 00000000 00000002 00000000", 0x1203 },
	{ "4143 00000000 00000000 00000001 00000001 ff", 0x1204 },
	{ SEND "ffffffffff", 0x1205 },
	{ "4043 00000000 00000000 00000001 00000000", 0x1206 },
	{ "4143 00000000 00000000 00000001 000000", 0x2003 },
	{ "", 0x2003 },
};

START_TEST(an_offence_gets_its_terminate_and_touches_nothing)
{
	static const uint8_t zeros[sizeof(responder.guarded)];

	start(RDMAP_WORK_NONE);
	post(&responder, RDMAP_WORK_RECEIVE, 0, 4);
	inject(&responder, offences[_i].segment, false);
	inject(&responder, "c140 00000011 0000000000001000 ff", false);
	ck_assert_uint_eq(carry(&responder, &initiator), 1);
	ck_assert_int_eq(initiator.stream.ending, RDMAP_GOT_TERMINATE);
	ck_assert_int_eq(initiator.stream.fault, offences[_i].code);
	ck_assert_mem_eq(responder.guarded, zeros, sizeof(zeros));
	assert_done(&responder, 0, RDMAP_WORK_RECEIVE,
	            offences[_i].code == FAULT_TOO_LONG ? RDMAP_LOCAL_LENGTH : RDMAP_FLUSHED);
	ck_assert_uint_eq(carry(&initiator, NULL), 0);
}

START_TEST(a_send_without_a_receive_waits_or_terminates)
{
	start(RDMAP_WORK_NONE);
	ck_assert(!inject(&responder, SEND "68656c6c6f", true));
	ck_assert(inject(&responder, SEND "68656c6c6f", false));
	carry(&responder, NULL);
	assert_bytes(responder.last_sent.data, responder.last_sent.len,
	             "4147 00000000 00000002 00000001 00000000 1202c000 0017" SEND);
}

START_TEST(too_many_reads_end_the_stream)
{
	struct bytes read = hex(READ("00000001", "00000011", "0000000000001000"));

	start(RDMAP_WORK_NONE);
	for (; read.data[13] <= 4; read.data[13]++)
		rdmap_receive(&responder.stream, read.data, read.len, false);
	ck_assert_int_eq(responder.stream.fault, FAULT_STREAM);
}

static const char *const bad_responses[] = {
	"c142 00000002 Z*8 ffffffff",
	"c142 00000001 0000000000000001 ffffff",
	"c142 00000001 Z*8 ffffffffff",
	"c142 00000001 Z*8 ffffff",
};

START_TEST(a_response_must_match_its_request)
{
	start(RDMAP_WORK_NONE);
	post(&initiator, RDMAP_WORK_READ, 0, 4);
	carry(&initiator, NULL);
	inject(&initiator, bad_responses[_i], false);
	assert_done(&initiator, 0, RDMAP_WORK_READ, RDMAP_BAD_RESPONSE);
	assert_bytes(initiator.memory, 5, "0102030405");
}

START_TEST(a_source_deregistered_under_a_read_is_not_sent)
{
	start(RDMAP_WORK_NONE);
	post(&initiator, RDMAP_WORK_READ, 0, 1000);
	carry(&initiator, &responder);
	region_remove(&regions, KEY_ALL);
	ck_assert_uint_eq(carry(&responder, &initiator), 1);
	assert_done(&initiator, 0, RDMAP_WORK_READ, RDMAP_REMOTE_ACCESS);
}

START_TEST(a_bad_local_buffer_fails_its_own_work_only)
{
	start(RDMAP_WORK_NONE);
	post(&initiator, RDMAP_WORK_WRITE, 0, 8);
	post(&initiator, RDMAP_WORK_WRITE, 8, MEMORY_LEN);
	post(&initiator, RDMAP_WORK_WRITE, 16, 8);
	settle();
	post(&initiator, RDMAP_WORK_SEND, 0, 8);
	assert_done(&initiator, 0, RDMAP_WORK_WRITE, RDMAP_SUCCESS);
	assert_done(&initiator, 1, RDMAP_WORK_WRITE, RDMAP_LOCAL_PROTECTION);
	assert_done(&initiator, 2, RDMAP_WORK_WRITE, RDMAP_FLUSHED);
	assert_done(&initiator, 3, RDMAP_WORK_SEND, RDMAP_FLUSHED);
	assert_bytes(responder.memory, 24, "0102030405060708 Z*16");
}

START_TEST(a_full_queue_refuses_work)
{
	start(RDMAP_WORK_NONE);
	for (int i = 0; i < 8; i++)
		ck_assert_int_eq(post(&initiator, RDMAP_WORK_WRITE, 0, 1), 0);
	ck_assert_int_eq(post(&initiator, RDMAP_WORK_WRITE, 0, 1), -ENOMEM);
}

static void post_request(struct rdmap_request request, uint32_t len)
{
	request.signalled = true;
	request.sge_count = 1;
	request.remote_key = request.remote_key ? request.remote_key : KEY_ALL;
	request.remote_address = BASE;
	ck_assert_int_eq(rdmap_post(&initiator.stream, &request,
	                            &(struct rdmap_sge){ BASE, len, KEY_INITIATOR }),
	                 0);
}

START_TEST(atomics_look_as_rfc_7306_says)
{
	start(RDMAP_WORK_NONE);
	*(uint64_t *)responder.memory = 0x1122334455667788;
	post_request((struct rdmap_request){ .work = RDMAP_WORK_FETCH_ADD, .operand = 1 }, 8);
	carry(&initiator, &responder);
	assert_bytes(initiator.last_sent.data, initiator.last_sent.len,
	             ATOMIC("0", "00000011", "0000000000001000") PLUS_ONE);
	carry(&responder, &initiator);
	assert_bytes(responder.last_sent.data, responder.last_sent.len,
	             "414b 00000000 00000003 00000001 00000000 00000001 1122334455667788");
	assert_done(&initiator, 0, RDMAP_WORK_FETCH_ADD, RDMAP_SUCCESS);
	ck_assert_uint_eq(*(uint64_t *)initiator.memory, 0x1122334455667788);
	ck_assert_uint_eq(*(uint64_t *)responder.memory, 0x1122334455667789);
}

/* Each works on 0x00000001ffffffff. */
static const struct {
	const char *segment;
	uint64_t result;
} masked[] = {
#define ON_BASE(op) ATOMIC(op, "00000011", "0000000000001000")
	{ ON_BASE("0") PLUS_ONE, 0x0000000200000000 },
	{ ON_BASE("0") "0000000100000001 0000000080000000 Z*16", 0x0000000200000000 },
	{ ON_BASE("0") "0000000000000001 0000000080000000 Z*16", 0x0000000100000000 },
	{ ON_BASE("2") "Z*8 ffffffffffffffff 00000001ffffffff ffffffffffffffff", 0 },
	{ ON_BASE("2") "Z*8 ffffffffffffffff 00000000ffffffff ffffffffffffffff",
	  0x00000001ffffffff },
	{ ON_BASE("2") "Z*8 000000000000ff00 00000000ffffffff 00000000ffffffff",
	  0x00000001ffff00ff },
};

START_TEST(atomics_obey_their_masks)
{
	start(RDMAP_WORK_NONE);
	*(uint64_t *)responder.memory = 0x00000001ffffffff;
	inject(&responder, masked[_i].segment, false);
	ck_assert_uint_eq(*(uint64_t *)responder.memory, masked[_i].result);
}

START_TEST(immediate_data_follows_its_write)
{
	start(RDMAP_WORK_NONE);
	post(&responder, RDMAP_WORK_RECEIVE, 2048, 8);
	post(&initiator, RDMAP_WORK_WRITE, 3000, 5);
	post_request((struct rdmap_request){ .work = RDMAP_WORK_WRITE,
	                                     .rider = RDMAP_RIDER_IMMEDIATE,
	                                     .tag = 0xa1b2c3d4,
	                                     .solicited = true },
	             lengths[_i]);
	settle();
	assert_bytes(initiator.last_sent.data, initiator.last_sent.len,
	             "4149 00000000 00000000 00000001 00000000 a1b2c3d4 Z*4");
	assert_done(&responder, 0, RDMAP_WORK_WRITTEN, RDMAP_SUCCESS);
	ck_assert(responder.done[0].tag == 0xa1b2c3d4 && responder.done[0].solicited);
	ck_assert_uint_eq(responder.done[0].len, lengths[_i]);
	ck_assert_mem_eq(responder.memory, initiator.memory, lengths[_i]);
	assert_bytes(responder.memory + 2048, 8, "Z*8");
}

START_TEST(an_invalidated_key_opens_nothing)
{
	start(RDMAP_WORK_NONE);
	post(&responder, RDMAP_WORK_RECEIVE, 0, 8);
	post(&initiator, RDMAP_WORK_WRITE, 8, 1);
	post_request((struct rdmap_request){ .work = RDMAP_WORK_SEND,
	                                     .rider = RDMAP_RIDER_INVALIDATE,
	                                     .tag = KEY_ALL },
	             0);
	post(&initiator, RDMAP_WORK_WRITE, 9, 1);
	settle();
	assert_done(&responder, 0, RDMAP_WORK_RECEIVE, RDMAP_SUCCESS);
	ck_assert(responder.done[0].rider == RDMAP_RIDER_INVALIDATE &&
	          responder.done[0].tag == KEY_ALL);
	ck_assert_int_eq(responder.stream.fault, FAULT_TAGGED_BAD_STAG);
	assert_bytes(responder.memory + 8, 2, "0900");
}

START_TEST(a_key_that_another_peer_has_used_stays_valid)
{
	const bool meanwhile = _i;
	struct region *region;
	uint8_t *memory;

	start(RDMAP_WORK_NONE);

	const struct region_access other = { &responder,         KEY_ALL,          BASE, 1,
		                             REGION_REMOTE_READ, region_new_peer() };
	ck_assert_int_eq(region_pin(&regions, &other, &region, &memory), REGION_GRANTED);
	if (!meanwhile)
		responder.stream.peer = region_new_peer();
	post(&responder, RDMAP_WORK_RECEIVE, 0, 8);
	inject(&responder, "c140 00000011 0000000000001000 ff", false);
	inject(&responder, "4144 00000011 00000000 00000001 00000000", false);
	assert_done(&responder, 0, RDMAP_WORK_RECEIVE, meanwhile ? RDMAP_FLUSHED : RDMAP_SUCCESS);
	ck_assert_int_eq(region_pin(&regions, &other, &region, &memory),
	                 meanwhile ? REGION_GRANTED : REGION_BAD_KEY);
}

START_TEST(acknowledged_work_waits_for_the_peer_which_names_the_culprit)
{
	by_hand = true;
	start(RDMAP_WORK_NONE);
	post(&initiator, RDMAP_WORK_WRITE, 0, 8);
	post(&initiator, RDMAP_WORK_READ, 8, 1000);
	post(&initiator, RDMAP_WORK_WRITE, 0, 8);
	post_request(
		(struct rdmap_request){ .work = RDMAP_WORK_WRITE, .remote_key = KEY_READ_ONLY }, 8);
	post(&initiator, RDMAP_WORK_WRITE, 0, 8);
	carry(&initiator, &responder);
	ck_assert_uint_eq(initiator.done_count, 0);
	settle();
	assert_done(&initiator, 1, RDMAP_WORK_READ, RDMAP_SUCCESS);
	assert_done(&initiator, 2, RDMAP_WORK_WRITE, RDMAP_SUCCESS);
	assert_done(&initiator, 3, RDMAP_WORK_WRITE, RDMAP_REMOTE_ACCESS);
	assert_done(&initiator, 4, RDMAP_WORK_WRITE, RDMAP_FLUSHED);
}

START_TEST(what_was_not_sent_cannot_be_acknowledged)
{
	by_hand = true;
	start(RDMAP_WORK_NONE);
	post(&initiator, RDMAP_WORK_WRITE, 0, 8);
	carry(&initiator, NULL);
	inject(&initiator, "414f 00000002 00000003 00000001 00000000", false);
	assert_done(&initiator, 0, RDMAP_WORK_WRITE, RDMAP_FLUSHED);
}

void add_tests(TCase *tests)
{
	add_table_test(tests, each_verb_moves_its_bytes, lengths);
	tcase_add_test(tests, lists_gather_and_scatter);
	add_table_test(tests, the_rtr_stays_hidden, rtrs);
	tcase_add_test(tests, reads_keep_to_the_ord_and_work_completes_in_order);
	tcase_add_test(tests, a_fence_waits_for_reads);
	add_table_test(tests, an_offence_gets_its_terminate_and_touches_nothing, offences);
	tcase_add_test(tests, a_send_without_a_receive_waits_or_terminates);
	tcase_add_test(tests, too_many_reads_end_the_stream);
	add_table_test(tests, a_response_must_match_its_request, bad_responses);
	tcase_add_test(tests, a_source_deregistered_under_a_read_is_not_sent);
	tcase_add_test(tests, a_bad_local_buffer_fails_its_own_work_only);
	tcase_add_test(tests, a_full_queue_refuses_work);
	tcase_add_test(tests, atomics_look_as_rfc_7306_says);
	add_table_test(tests, atomics_obey_their_masks, masked);
	add_table_test(tests, immediate_data_follows_its_write, lengths);
	tcase_add_test(tests, an_invalidated_key_opens_nothing);
	tcase_add_loop_test(tests, a_key_that_another_peer_has_used_stays_valid, false, true + 1);
	tcase_add_test(tests, acknowledged_work_waits_for_the_peer_which_names_the_culprit);
	tcase_add_test(tests, what_was_not_sent_cannot_be_acknowledged);
}
