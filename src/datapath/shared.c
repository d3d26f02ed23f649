/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The shared-memory transport: a ring for each direction. The connection's socket carries no data.
 * A byte on it wakes the other end, and its close or reset ends the connection as it always does.
 */
#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "common/descriptor.h"
#include "common/util.h"
#include "datapath/pages.h"
#include "datapath/ring.h"
#include "datapath/transport.h"

enum {
	RING_COUNT = 2,
	BELLS_PER_READ = 64,
	/* A batch may run over its limit by one segment, and each of them has its overhead. */
	BATCH_RESERVE = RING_MAX_RECORD + RDMAP_BATCH_SEGMENTS * RING_RECORD_OVERHEAD,
	MAX_BATCH = RING_LEN / 4,
	KEPT_AT_REST = 8 * 1024, /* of each ring, so that a trickle costs no system calls */
};

static_assert(RING_COUNT * sizeof(struct ring) <= IWCM_SHARED_MEMORY_LEN, "the rings must fit");

struct shared_transport {
	struct transport base;
	struct ring *rings;
	struct ring_writer out;
	struct ring_reader in;
	uint64_t fetched_to;                 /* so that a fast writer cannot keep us for ever */
	uint64_t input_ends_at;              /* the reader goes no further */
	uint64_t rested_at;                  /* the writer's position then */
	enum transport_status socket_status; /* AGAIN while it is open */
	bool drained;                        /* after it has closed */
};

static struct shared_transport *shared_of(struct transport *transport)
{
	return CONTAINER_OF(transport, struct shared_transport, base);
}

/* A socket too full for another byte will wake its reader anyway. */
static bool ring_bell(const struct transport *transport)
{
	return send(transport->fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1 || errno == EAGAIN;
}

static size_t free_for_batch(struct shared_transport *self)
{
	const size_t room = ring_room(&self->out, BATCH_RESERVE + MAX_BATCH);

	return room > BATCH_RESERVE ? MIN(room - BATCH_RESERVE, (size_t)MAX_BATCH) : 0;
}

/* A reader that has closed cannot wake us, so then we do not wait for it, and fail to send. */
static size_t room(struct transport *transport)
{
	struct shared_transport *const self = shared_of(transport);

	return MAX(free_for_batch(self), self->drained ? 1U : 0U);
}

static enum transport_status send_batch(struct transport *transport,
                                        const struct rdmap_batch *batch)
{
	struct shared_transport *const self = shared_of(transport);
	const size_t size = batch->len + batch->segment_count * RING_RECORD_OVERHEAD;

	if (ring_room(&self->out, size) < size)
		return TRANSPORT_BROKEN;
	for (const struct rdmap_segment *segment = batch->segments;
	     segment < batch->segments + batch->segment_count; segment++)
		ring_write(&self->out, segment->pieces, segment->piece_count, segment->len);
	return !ring_wakes_reader(&self->out) || ring_bell(transport) ? TRANSPORT_OK
	                                                              : TRANSPORT_BROKEN;
}

static enum transport_status flush(struct transport *transport)
{
	return TRANSPORT_OK;
}

static void finish(struct transport *transport)
{
	shutdown(transport->fd, SHUT_WR);
}

/* Nothing erases a record, so a ring that is filled all round would pass for endless input. */
static void end_input_within(struct shared_transport *self, uint64_t len)
{
	self->input_ends_at = MIN(self->input_ends_at, self->in.position + len);
}

static bool has_input_left(const struct shared_transport *self)
{
	return self->in.position < self->input_ends_at;
}

static void attend(struct transport *transport)
{
	struct shared_transport *const self = shared_of(transport);
	uint8_t bells[BELLS_PER_READ];

	if (self->socket_status != TRANSPORT_AGAIN)
		return;

	const ssize_t len = recv(transport->fd, bells, sizeof(bells), MSG_DONTWAIT);
	if (len == 0)
		self->socket_status = TRANSPORT_END;
	else if (len < 0 && errno != EAGAIN && errno != EINTR)
		self->socket_status = TRANSPORT_BROKEN;
	if (self->socket_status != TRANSPORT_AGAIN)
		end_input_within(self, RING_LEN);
}

/* All that was written before the socket closed is delivered first. */
static enum transport_status fetch(struct transport *transport)
{
	struct shared_transport *const self = shared_of(transport);

	self->fetched_to = self->in.position + RING_LEN;
	if (has_input_left(self) && !ring_is_empty(&self->in))
		return TRANSPORT_OK;
	self->drained = self->socket_status != TRANSPORT_AGAIN;
	return self->socket_status;
}

static enum transport_status next(struct transport *transport, struct iovec *segment)
{
	static const enum transport_status statuses[] = {
		[RING_RECORD] = TRANSPORT_OK,
		[RING_EMPTY] = TRANSPORT_AGAIN,
		[RING_CORRUPT] = TRANSPORT_BAD_MARKER,
	};
	struct shared_transport *const self = shared_of(transport);

	if (ring_release(&self->in))
		ring_bell(transport);

	const enum ring_result result =
		self->in.position < self->fetched_to ? ring_read(&self->in, segment) : RING_EMPTY;
	if (result == RING_CORRUPT)
		end_input_within(self, 0);
	return statuses[result];
}

static enum transport_status discard(struct transport *transport)
{
	struct shared_transport *const self = shared_of(transport);
	struct iovec segment;

	end_input_within(self, RING_LEN);
	self->fetched_to = self->input_ends_at;
	while (next(transport, &segment) == TRANSPORT_OK)
		continue;
	self->drained = self->socket_status != TRANSPORT_AGAIN;
	return self->socket_status;
}

static bool can_go_on(struct shared_transport *self, short wanted)
{
	const bool open = self->socket_status == TRANSPORT_AGAIN;

	if ((wanted & POLLIN) &&
	    (!open || (has_input_left(self) && !ring_reader_may_sleep(&self->in))))
		return true;
	return (wanted & POLLOUT) &&
	       (self->drained || !ring_writer_may_sleep(&self->out, BATCH_RESERVE + MAX_BATCH));
}

/* The socket is as good as always writable, so POLLOUT on it means "at once". */
static short await(struct transport *transport, short wanted, bool spinning)
{
	struct shared_transport *const self = shared_of(transport);

	if (!spinning && can_go_on(self, wanted))
		return POLLOUT;
	return wanted && self->socket_status == TRANSPORT_AGAIN ? POLLIN : 0;
}

/*
 * A ring that has been read to its end is as good as one of zeros. Only its writer knows that it
 * will stay so, until that has closed.
 */
static bool rest(struct transport *transport)
{
	struct shared_transport *const self = shared_of(transport);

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

static void destroy(struct transport *transport)
{
	struct shared_transport *const self = shared_of(transport);

	/* A forked child has neither, and may have mapped something else there. */
	if (transport->fd >= 0) {
		descriptor_close(transport->fd);
		munmap(self->rings, IWCM_SHARED_MEMORY_LEN);
	}
	free(self);
}

struct transport *transport_over_memory(int fd, int memory_fd, bool first)
{
	static const struct transport_ops ops = {
		.room = room,
		.send = send_batch,
		.flush = flush,
		.finish = finish,
		.attend = attend,
		.fetch = fetch,
		.next = next,
		.discard = discard,
		.await = await,
		.rest = rest,
		.destroy = destroy,
	};
	struct shared_transport *const self = malloc(sizeof(*self));
	struct ring *const rings = self ? mmap(NULL, IWCM_SHARED_MEMORY_LEN, PROT_READ | PROT_WRITE,
	                                       MAP_SHARED, memory_fd, 0)
	                                : MAP_FAILED;

	if (rings == MAP_FAILED) {
		free(self);
		return NULL;
	}
	madvise(rings, IWCM_SHARED_MEMORY_LEN, MADV_DONTFORK);
	*self = (struct shared_transport){
		.base = { .ops = &ops,
		          .fd = fd,
		          .max_segment = RING_MAX_RECORD,
		          .in_memory = true },
		.rings = rings,
		.out.ring = &rings[first],
		.in.ring = &rings[!first],
		.input_ends_at = UINT64_MAX,
		.socket_status = TRANSPORT_AGAIN,
	};
	return &self->base;
}
