/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The shared-memory carrier: a ring for each direction. The connection's socket carries no data.
 * A byte on it is the doorbell, which wakes the other end, and its close or reset ends the
 * connection as it always does.
 */
#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "common/copy.h"
#include "common/descriptor.h"
#include "common/syscalls.h"
#include "common/util.h"
#include "datapath/carrier.h"
#include "datapath/pages.h"
#include "datapath/ring.h"

enum {
	RING_COUNT = 2,
	DOORBELLS_PER_READ = 64,
	RINGS_LEN = RING_COUNT * sizeof(struct ring),
	/* A batch may run over its limit by one frame. */
	BATCH_RESERVE = RING_MAX_RECORD + RING_RECORD_OVERHEAD,
	MAX_BATCH = RING_LEN / 4,
	KEPT_AT_REST = 8 * 1024, /* of each ring, so that a trickle costs no system calls */
};

static_assert((int)RINGS_LEN <= IWCM_SHARED_MEMORY_LEN, "the rings must fit");
static_assert((int)RING_RECORD_OVERHEAD <= CARRIER_FRAME_CHARGE, "a batch must fit its room");

struct shared_carrier {
	struct carrier base;
	struct ring *rings;
	struct ring_writer out;
	struct ring_reader in;
	uint64_t fetched_to;               /* so that a fast writer cannot keep us for ever */
	uint64_t input_ends_at;            /* the reader goes no further */
	uint64_t rested_at;                /* the writer's position then */
	enum carrier_status socket_status; /* AGAIN while it is open */
	bool drained;                      /* after it has closed */
};

static struct shared_carrier *shared_of(struct carrier *carrier)
{
	return CONTAINER_OF(carrier, struct shared_carrier, base);
}

/* A socket too full for another byte will wake its reader anyway. */
static SLOW_PATH bool ring_doorbell(const struct carrier *carrier)
{
	return sys_send(carrier->fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1 || errno == EAGAIN;
}

static size_t free_for_batch(struct shared_carrier *self)
{
	const size_t room = ring_room(&self->out, BATCH_RESERVE + MAX_BATCH);

	return room > BATCH_RESERVE ? MIN(room - BATCH_RESERVE, (size_t)MAX_BATCH) : 0;
}

/* A reader that has closed cannot wake us, so then we do not wait for it, and fail to send. */
size_t shared_room(struct carrier *carrier, bool peer_is_ours)
{
	struct shared_carrier *const self = shared_of(carrier);

	return MAX(free_for_batch(self), self->drained ? 1U : 0U);
}

bool shared_put(struct carrier *carrier, const struct frame *frame)
{
	struct shared_carrier *const self = shared_of(carrier);
	const struct payload *const payload = &frame->payload;
	const size_t size = frame->header_len + payload->len + RING_RECORD_OVERHEAD;

	if (ring_room(&self->out, size) < size)
		return false;

	uint8_t *to = ring_begin(&self->out, frame->header_len + payload->len);
	copy_payload(to, frame->header, frame->header_len);
	to += frame->header_len;
	for (size_t i = 0; i < payload->count; to += payload->pieces[i++].iov_len)
		copy_payload(to, payload->pieces[i].iov_base, payload->pieces[i].iov_len);
	ring_commit(&self->out, frame->header_len + payload->len);
	return true;
}

enum carrier_status shared_flush(struct carrier *carrier)
{
	return !ring_wakes_reader(&shared_of(carrier)->out) || ring_doorbell(carrier)
	               ? CARRIER_OK
	               : CARRIER_BROKEN;
}

static void push(struct carrier *carrier)
{
}

static size_t backlog(struct carrier *carrier)
{
	return RING_LEN - RING_LINE - ring_room(&shared_of(carrier)->out, RING_LEN);
}

static void finish(struct carrier *carrier)
{
	sys_shutdown(carrier->fd, SHUT_WR);
}

/* Nothing erases a record, so a ring that is filled all round would pass for endless input. */
static void end_input_within(struct shared_carrier *self, uint64_t len)
{
	self->input_ends_at = MIN(self->input_ends_at, self->in.position + len);
	self->base.arrival = NULL;
}

static bool has_input_left(const struct shared_carrier *self)
{
	return self->in.position < self->input_ends_at;
}

static void attend(struct carrier *carrier)
{
	struct shared_carrier *const self = shared_of(carrier);
	uint8_t doorbells[DOORBELLS_PER_READ];

	if (self->socket_status != CARRIER_AGAIN)
		return;

	const ssize_t len = sys_recv(carrier->fd, doorbells, sizeof(doorbells), MSG_DONTWAIT);
	if (len == 0)
		self->socket_status = CARRIER_END;
	else if (len < 0 && errno != EAGAIN && errno != EINTR)
		self->socket_status = CARRIER_BROKEN;
	if (self->socket_status != CARRIER_AGAIN)
		end_input_within(self, RING_LEN);
}

/* All that was written before the socket closed is delivered first. */
enum carrier_status shared_fetch(struct carrier *carrier)
{
	struct shared_carrier *const self = shared_of(carrier);

	self->fetched_to = self->in.position + RING_LEN;
	if (has_input_left(self) && !ring_is_empty(&self->in))
		return CARRIER_OK;
	self->drained = self->socket_status != CARRIER_AGAIN;
	return self->socket_status;
}

enum carrier_status shared_next(struct carrier *carrier, struct iovec *frame)
{
	static const enum carrier_status statuses[] = {
		[RING_RECORD] = CARRIER_OK,
		[RING_EMPTY] = CARRIER_AGAIN,
		[RING_CORRUPT] = CARRIER_BAD_FRAMING,
	};
	struct shared_carrier *const self = shared_of(carrier);

	if (ring_release(&self->in))
		ring_doorbell(carrier);

	const enum ring_result result =
		self->in.position < self->fetched_to ? ring_read(&self->in, frame) : RING_EMPTY;
	if (carrier->arrival)
		carrier->arrival = ring_next_length(&self->in);
	if (result == RING_CORRUPT)
		end_input_within(self, 0);
	return statuses[result];
}

static SLOW_PATH enum carrier_status discard(struct carrier *carrier)
{
	struct shared_carrier *const self = shared_of(carrier);
	struct iovec frame;

	end_input_within(self, RING_LEN);
	self->fetched_to = self->input_ends_at;
	while (shared_next(carrier, &frame) == CARRIER_OK)
		continue;
	self->drained = self->socket_status != CARRIER_AGAIN;
	return self->socket_status;
}

static bool can_go_on(struct shared_carrier *self, short wanted)
{
	const bool open = self->socket_status == CARRIER_AGAIN;

	if ((wanted & POLLIN) &&
	    (!open || (has_input_left(self) && !ring_reader_may_sleep(&self->in))))
		return true;
	return (wanted & POLLOUT) &&
	       (self->drained || !ring_writer_may_sleep(&self->out, BATCH_RESERVE + MAX_BATCH));
}

/* The socket is as good as always writable, so POLLOUT on it means "at once". */
static short await(struct carrier *carrier, short wanted, bool spinning)
{
	struct shared_carrier *const self = shared_of(carrier);

	if (!spinning && can_go_on(self, wanted))
		return POLLOUT;
	return self->socket_status == CARRIER_AGAIN ? POLLIN : 0;
}

/*
 * A ring that has been read to its end is as good as one of zeros. Only its writer knows that it
 * will stay so, until that has closed.
 */
static bool rest(struct carrier *carrier)
{
	struct shared_carrier *const self = shared_of(carrier);

	if (self->drained && self->in.position > KEPT_AT_REST)
		pages_give_back(self->in.ring->bytes, sizeof(self->in.ring->bytes), MADV_REMOVE);
	if (self->out.position - self->rested_at <= KEPT_AT_REST)
		return true;
	ring_room(&self->out, RING_LEN); /* to look afresh */
	if (self->out.released != self->out.position)
		return self->drained;
	pages_give_back(self->out.ring->bytes, sizeof(self->out.ring->bytes), MADV_REMOVE);
	self->rested_at = self->out.position;
	return true;
}

static void destroy(struct carrier *carrier)
{
	struct shared_carrier *const self = shared_of(carrier);

	/* A forked child has neither, and may have mapped something else there. */
	if (carrier->fd >= 0) {
		descriptor_close(carrier->fd);
		munmap(self->rings, RINGS_LEN);
	}
	free(self);
}

static const struct carrier_ops ops = {
	.room = shared_room,
	.put = shared_put,
	.flush = shared_flush,
	.push = push,
	.finish = finish,
	.backlog = backlog,
	.attend = attend,
	.fetch = shared_fetch,
	.next = shared_next,
	.discard = discard,
	.await = await,
	.rest = rest,
	.destroy = destroy,
};

struct carrier *carrier_over_memory(int fd, int memory_fd, bool first)
{
	struct shared_carrier *const self = lines_alloc(sizeof(*self));
	struct ring *const rings =
		self ? mmap(NULL, RINGS_LEN, PROT_READ | PROT_WRITE, MAP_SHARED, memory_fd, 0)
		     : MAP_FAILED;

	if (rings == MAP_FAILED) {
		free(self);
		return NULL;
	}
	madvise(rings, RINGS_LEN, MADV_DONTFORK);
	/* After mlockall(), a few rings would use up all that the program may lock. */
	munlock(rings, RINGS_LEN);
	*self = (struct shared_carrier){
		.base = { .ops = &ops, .fd = fd, .max_frame = RING_MAX_RECORD, .in_memory = true },
		.rings = rings,
		.out.ring = &rings[first],
		.in.ring = &rings[!first],
		.input_ends_at = UINT64_MAX,
		.socket_status = CARRIER_AGAIN,
	};
	self->base.arrival = ring_next_length(&self->in);
	return &self->base;
}

struct board *carrier_our_board(struct carrier *carrier)
{
	return &shared_of(carrier)->out.ring->board;
}

struct board *carrier_peers_board(struct carrier *carrier)
{
	return &shared_of(carrier)->in.ring->board;
}

bool carrier_is_drained(struct carrier *carrier)
{
	return ring_is_drained(&shared_of(carrier)->out);
}

bool carrier_peer_is_idle(struct carrier *carrier)
{
	return ring_reader_is_idle(&shared_of(carrier)->out);
}

void *carrier_reserve_rings(void)
{
	void *const reservation =
		mmap(NULL, RINGS_LEN, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return reservation == MAP_FAILED ? NULL : reservation;
}

void carrier_release_rings(void *reservation)
{
	if (reservation)
		munmap(reservation, RINGS_LEN);
}
