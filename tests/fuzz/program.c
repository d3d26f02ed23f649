/* SPDX-License-Identifier: BSD-2-Clause */
#include "fuzz/program.h"

#include <sanitizer/asan_interface.h>
#include <stdalign.h>
#include <string.h>

enum {
	BASE = 0x1000,
	REGION_LEN = 0x8000,
	GUARD_LEN = 256,
	FILLING = 0xa5,
	DEPTH = 8,
	SGES = 2,
	MAX_INLINE = 64,
	TURNS_TO_END = 10000,
	FOR_EVER_MS = 1000000,
};

enum key {
	KEY_OPEN = 1,
	KEY_READABLE,
	KEY_PRIVATE,
	KEY_FOREIGN,
	KEY_END,
};

enum terms_flags {
	TERMS_CRC = 1 << 0,
	TERMS_SEND_MARKERS = 1 << 1,
	TERMS_RECEIVE_MARKERS = 1 << 2,
	TERMS_EXTENSIONS = 1 << 3,
	TERMS_SENDS_WAIT = 1 << 4,
	TERMS_PEER_SPEAKS_FIRST = 1 << 5,
};

enum post_flags {
	POST_SOLICITED = 1 << 0,
	POST_FENCED = 1 << 1,
	POST_INLINE = 1 << 2,
	POST_IMMEDIATE = 1 << 3,
	POST_INVALIDATE = 1 << 4,
};

struct area {
	alignas(uint64_t) uint8_t before[GUARD_LEN];
	uint8_t memory[REGION_LEN];
	uint8_t after[GUARD_LEN];
};

struct queue {
	uint64_t posted;
	uint64_t completed;
	uint32_t lens[DEPTH];
};

static struct region_table regions;
static struct area areas[KEY_END];
static struct area untouched;
static struct conn conn;

static struct {
	struct queue sends;
	struct queue receives;
	bool registered[KEY_END];
	bool overflows;
	/* The bytes of KEY_PRIVATE that posted work may fill. */
	struct rdmap_sge offered[1024];
	size_t offered_count;
} program;

struct iwcm_agreement take_terms(struct input *input)
{
	const uint8_t flags = take_u8(input);
	struct iwcm_agreement terms = {
		.crc = !!(flags & TERMS_CRC),
		.send_markers = !!(flags & TERMS_SEND_MARKERS),
		.receive_markers = !!(flags & TERMS_RECEIVE_MARKERS),
		.peer_extensions = !!(flags & TERMS_EXTENSIONS),
		.receive_wait_ms = flags & TERMS_SENDS_WAIT ? FOR_EVER_MS : 0,
		.first_send_wait_ms = flags & TERMS_PEER_SPEAKS_FIRST ? FOR_EVER_MS : 0,
	};

	terms.role = take_u8(input) % (IWCM_ROLE_BY_HAND + 1);
	terms.role = MAX(terms.role, IWCM_ROLE_ACTIVE);
	terms.rtr = take_u8(input) & IWCM_RTR_ALL;
	terms.ird = take_u8(input);
	terms.ord = take_u8(input);
	if (terms.role == IWCM_ROLE_BY_HAND)
		terms.rtr = IWCM_RTR_NONE;
	return terms;
}

static struct queue *queue_of(enum rdmap_work work)
{
	return work == RDMAP_WORK_RECEIVE || work == RDMAP_WORK_WRITTEN ? &program.receives
	                                                                : &program.sends;
}

static bool complete(void *context, const struct rdmap_completion *completion)
{
	struct queue *const queue = queue_of(completion->work);

	require(completion->id == queue->completed++);
	require(completion->work == RDMAP_WORK_WRITTEN ||
	        completion->len <= queue->lens[completion->id % DEPTH]);
	require(completion->status != RDMAP_SUCCESS || queue == &program.receives ||
	        completion->len == queue->lens[completion->id % DEPTH]);
	return !program.overflows;
}

static void add_region(enum key key, unsigned int rights)
{
	const struct region_spec spec = { key == KEY_FOREIGN ? NULL : &program, areas[key].memory,
		                          BASE, REGION_LEN, rights };

	areas[key] = untouched;
	ASAN_POISON_MEMORY_REGION(areas[key].before, GUARD_LEN);
	ASAN_POISON_MEMORY_REGION(areas[key].after, GUARD_LEN);
	require(region_add(&regions, key, &spec) == 0);
	program.registered[key] = true;
}

/* Puts back what was allowed to change, so that from now on nothing may differ. */
static void remove_region(enum key key)
{
	if (key >= KEY_END || !program.registered[key])
		return;
	require(regions.slots[key]->pins == 0);
	region_remove(&regions, key);
	program.registered[key] = false;
	if (key == KEY_OPEN)
		memset(areas[key].memory, FILLING, REGION_LEN);
	for (size_t i = 0; key == KEY_PRIVATE && i < program.offered_count; i++)
		memset(areas[key].memory + (program.offered[i].address - BASE), FILLING,
		       program.offered[i].len);
}

void program_start(const struct conn_handoff *handoff)
{
	const struct rdmap_config config = { &regions, &program,   DEPTH,    DEPTH,          SGES,
		                             SGES,     MAX_INLINE, complete, .context = NULL };

	memset(&program, 0, sizeof(program));
	memset(&untouched, FILLING, sizeof(untouched));
	add_region(KEY_OPEN, REGION_LOCAL_WRITE | REGION_REMOTE_ALL);
	add_region(KEY_READABLE, REGION_REMOTE_READ);
	add_region(KEY_PRIVATE, REGION_LOCAL_WRITE);
	add_region(KEY_FOREIGN, REGION_LOCAL_WRITE | REGION_REMOTE_ALL);
	require(conn_init(&conn, &config) == 0 && conn_start(&conn, handoff) == 0);
}

/* As the device would pass it on. */
static struct rdmap_request take_request(struct input *input)
{
	const enum rdmap_work work = take_u8(input) % (RDMAP_WORK_RECEIVE + 1);
	const uint8_t flags = take_u8(input);
	struct rdmap_request request = {
		.work = work == RDMAP_WORK_NONE ? RDMAP_WORK_RECEIVE : work,
		.signalled = true,
		.sge_count = SGES,
	};

	request.id = queue_of(request.work)->posted;
	request.fenced = flags & POST_FENCED;
	if (work != RDMAP_WORK_SEND && work != RDMAP_WORK_WRITE)
		return request;
	request.solicited = flags & POST_SOLICITED;
	request.is_inline = flags & POST_INLINE;
	if (flags & POST_IMMEDIATE)
		request.rider = RDMAP_RIDER_IMMEDIATE;
	else if ((flags & POST_INVALIDATE) && work == RDMAP_WORK_SEND)
		request.rider = RDMAP_RIDER_INVALIDATE;
	return request;
}

static struct rdmap_sge take_buffer(struct input *input, const struct rdmap_request *request)
{
	struct rdmap_sge sge = { .key = take_u8(input) };

	sge.address = BASE + take_u16(input);
	sge.len = take_u16(input);
	if (request->is_inline)
		sge.address = (uintptr_t)untouched.memory;
	else if (request->work >= RDMAP_WORK_READ && sge.key == KEY_PRIVATE &&
	         sge.address + sge.len <= BASE + REGION_LEN)
		program.offered[program.offered_count++] = sge;
	return sge;
}

static void post(struct input *input)
{
	const struct rdmap_request request = take_request(input);
	struct queue *const queue = queue_of(request.work);
	struct rdmap_sge sges[SGES];

	if (program.offered_count + SGES > ARRAY_LEN(program.offered))
		return;
	for (size_t i = 0; i < SGES; i++)
		sges[i] = take_buffer(input, &request);
	if (queue->posted - queue->completed < DEPTH)
		queue->lens[request.id % DEPTH] = sges[0].len + sges[1].len;
	queue->posted += rdmap_post(&conn.stream, &request, sges) == 0;
	if (request.work == RDMAP_WORK_RECEIVE)
		conn_resume(&conn);
	else
		conn_send(&conn);
}

void program_progress(void)
{
	conn_progress(&conn);
	conn_poll_events(&conn);
}

static void end(uint8_t how)
{
	if (how == 0)
		conn_close(&conn);
	else if (how == 1)
		conn_abort(&conn);
	else
		program.overflows = true;
}

void program_step(enum step step, struct input *input)
{
	if (step == STEP_POST)
		post(input);
	else if (step == STEP_DEREGISTER)
		remove_region(take_u8(input));
	else if (step == STEP_END)
		end(take_u8(input));
	else
		program_progress();
}

/* With the peer gone, nothing but a deadline may be left to wait for. */
static void run_to_the_end(void)
{
	for (int turns = 0; !conn.received_all && !conn.stalled.iov_base; turns++) {
		require(turns < TURNS_TO_END && conn_poll_events(&conn) != 0);
		conn_progress(&conn);
	}
	require(conn_has_ended(&conn) || conn.peer_lost || conn_deadline(&conn) != NEVER);
}

void program_finish(void)
{
	run_to_the_end();
	if (!conn_has_ended(&conn))
		conn_abort(&conn);
	require(program.sends.completed == program.sends.posted);
	require(program.receives.completed == program.receives.posted);
	conn_destroy(&conn);
	for (enum key key = KEY_OPEN; key < KEY_END; key++) {
		remove_region(key);
		ASAN_UNPOISON_MEMORY_REGION(&areas[key], sizeof(areas[key]));
		require(memcmp(&areas[key], &untouched, sizeof(untouched)) == 0);
	}
}
