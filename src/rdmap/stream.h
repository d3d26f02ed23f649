/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One RDMAP stream: work requests in, DDP segments out, and back. It does no I/O, reads no clock,
 * takes no lock, and allocates only in rdmap_init() and rdmap_start(). Calls on one stream must be
 * serialised. Outside a batch it holds no pointer into registered memory.
 */
#ifndef RDMAP_STREAM_H
#define RDMAP_STREAM_H

#include <sys/uio.h>

#include "rdmap/region.h"
#include "rdmap/wire.h"

enum {
	RDMAP_MAX_SGE = 16,
	/*
	 * An acknowledged stream sends no more requests once so many bytes of them are undelivered,
	 * with a charge for each segment. So its peer can always set them aside, and read on to the
	 * answers.
	 */
	RDMAP_WINDOW = 1 << 20,
	RDMAP_SEGMENT_CHARGE = 32,
	RDMAP_BATCH_SEGMENTS = 64,
	RDMAP_BATCH_PIECES = 2 * RDMAP_BATCH_SEGMENTS + RDMAP_MAX_SGE,
};

enum rdmap_work {
	RDMAP_WORK_NONE,
	RDMAP_WORK_SEND,
	RDMAP_WORK_WRITE,
	RDMAP_WORK_READ,
	RDMAP_WORK_FETCH_ADD,
	RDMAP_WORK_COMPARE_SWAP,
	RDMAP_WORK_RECEIVE,
	RDMAP_WORK_WRITTEN, /* in a completion: a receive that a Write's immediate data used up */
};

/* What goes along with a Send or a Write, in its tag. */
enum rdmap_rider {
	RDMAP_RIDER_NONE,
	RDMAP_RIDER_IMMEDIATE,  /* on a Send, only for a peer with extensions */
	RDMAP_RIDER_INVALIDATE, /* a key of the receiver's; on a Send only */
};

enum rdmap_status {
	RDMAP_SUCCESS,
	RDMAP_FLUSHED,
	RDMAP_LOCAL_PROTECTION,
	RDMAP_LOCAL_LENGTH,
	RDMAP_LOCAL_OPERATION,
	RDMAP_REMOTE_ACCESS,
	RDMAP_REMOTE_INVALID,
	RDMAP_REMOTE_OPERATION,
	RDMAP_REMOTE_NOT_READY,
	RDMAP_PEER_MISSING,
	RDMAP_BAD_RESPONSE,
};

struct rdmap_sge {
	uint64_t address;
	uint32_t len;
	uint32_t key;
};

struct rdmap_request {
	uint64_t id;
	enum rdmap_work work;
	bool signalled;
	bool solicited;
	bool fenced;
	bool is_inline; /* the bytes are copied when posted, and the keys ignored */
	uint32_t remote_key;
	uint64_t remote_address;
	uint32_t sge_count;
	enum rdmap_rider rider;
	uint32_t tag;
	uint64_t operand; /* of an atomic: what to add or to swap in */
	uint64_t compare;
};

struct rdmap_completion {
	uint64_t id;
	enum rdmap_work work;
	enum rdmap_status status;
	uint32_t len;
	bool solicited; /* this and what follows are of a receive */
	enum rdmap_rider rider;
	uint32_t tag;
};

struct rdmap_config {
	const struct region_table *regions;
	const void *domain;
	uint32_t send_depth;
	uint32_t receive_depth;
	uint32_t max_send_sge;
	uint32_t max_receive_sge;
	uint32_t max_inline;
	/* Must not call the stream. Returns false if there was no room, which ends the stream. */
	bool (*complete)(void *context, const struct rdmap_completion *completion);
	void *context;
	/* With a shared receive queue: its domain, and a call that may rdmap_post() one of its own.
	 */
	const void *shared_domain;
	void (*refill)(void *context);
};

/* What the two ends agreed. */
struct rdmap_terms {
	bool initiator;
	enum rdmap_work rtr; /* the empty message that the initiator sends first, if any */
	uint32_t ird;
	uint32_t ord;
	bool extensions; /* both take the opcodes that are ours alone */
	/* With extensions. As on InfiniBand, work completes only with the peer's word on it. */
	bool acknowledged;
};

enum rdmap_ending {
	RDMAP_RUNNING,
	RDMAP_STOPPED,
	RDMAP_SENT_TERMINATE, /* or will, with the next batch */
	RDMAP_GOT_TERMINATE,
};

/* A ring of work. The counters only grow. */
struct rdmap_queue {
	uint8_t *entries;
	size_t stride;
	uint32_t depth;
	uint32_t mask; /* there are a power of two of entries, since a division is slow */
	uint64_t head;
	uint64_t tail;
};

/* What RDMAP_ACKNOWLEDGE counts. Both wrap. */
struct rdmap_tally {
	uint32_t messages; /* Writes, Sends and Immediate Data */
	uint32_t bytes;    /* against RDMAP_WINDOW */
};

struct rdmap_stream {
	struct rdmap_config config;
	struct rdmap_terms terms;
	enum rdmap_ending ending;
	enum rdmap_fault fault; /* of the Terminate */
	bool heard_peer;        /* a valid segment has come */
	bool overflowed;
	uint64_t peer; /* from region_new_peer() */
	unsigned int
		peer_rights; /* enum region_rights: the most that any key gives; may be changed */

	struct rdmap_queue sends; /* head <= taken <= cut <= tail */
	uint64_t taken;           /* the transport has all of the work before this */
	uint64_t cut;             /* the next to cut into segments */
	uint64_t closed_at;       /* work from here on is not sent */
	uint64_t oldest_read;     /* no Read or atomic before this awaits its Response */
	uint32_t reads_out;
	bool rtr_due;
	bool rtr_read_out;
	bool nudge_due;
	uint32_t send_msn[DDP_QUEUE_COUNT];
	struct rdmap_tally cut_so_far;
	struct rdmap_tally acknowledged;
	struct rdmap_tally delivered;
	struct rdmap_tally reported;

	struct rdmap_queue receives;
	struct rdmap_queue responses; /* to the peer's Reads and atomics */
	uint64_t responses_closed_at; /* those from here on are not sent */
	bool work_goes_next;          /* a Response has just ended */
	uint32_t receive_msn[DDP_QUEUE_COUNT];
	bool in_write;
	uint32_t write_len; /* of the latest message if that is a Write, for immediate data behind
	                       it */

	uint8_t terminate_len; /* 0 once it has gone into a batch */
	uint8_t terminate[RDMAP_MAX_TERMINATE_LEN];
};

struct rdmap_segment {
	struct iovec *pieces; /* the header, then the payload where it lies */
	size_t piece_count;
	size_t len;
	uint8_t header[RDMAP_MAX_HEADER_LEN];
};

/* Segments for one trip to the transport. It pins their memory until rdmap_batch_release(). */
struct rdmap_batch {
	size_t segment_count;
	size_t piece_count;
	size_t pin_count;
	size_t len;
	bool may_change; /* it holds a Read Response, whose source the application may be writing */
	struct rdmap_segment segments[RDMAP_BATCH_SEGMENTS];
	struct iovec pieces[RDMAP_BATCH_PIECES];
	struct region *pins[RDMAP_BATCH_PIECES];
};

/* Both return 0 or -ENOMEM. Work may be posted before the start. */
int rdmap_init(struct rdmap_stream *stream, const struct rdmap_config *config);
int rdmap_start(struct rdmap_stream *stream, const struct rdmap_terms *terms);
void rdmap_destroy(struct rdmap_stream *stream);

/* Returns 0, -EINVAL, or -ENOMEM if the queue is full. After the end, work is flushed at once. */
int rdmap_post(struct rdmap_stream *stream, const struct rdmap_request *request,
               const struct rdmap_sge *sges);

/* Takes back the sends that were posted last, before any call to rdmap_fill(). */
void rdmap_unpost(struct rdmap_stream *stream, size_t count);

/*
 * Fills a batch with segments of at most max_segment bytes, until it has max_len or there are no
 * more. Returns false if it is empty. Call rdmap_taken() for the previous batch first.
 */
bool rdmap_fill(struct rdmap_stream *stream, struct rdmap_batch *batch, size_t max_segment,
                size_t max_len);
void rdmap_batch_release(struct rdmap_batch *batch);

/* The transport has passed on every batch so far, so their Sends and Writes may complete. */
void rdmap_taken(struct rdmap_stream *stream);

/*
 * Takes one segment. Returns false, with nothing done, for a Send that finds no receive posted
 * while may_wait is set: offer it again later. Without may_wait that ends the stream.
 */
bool rdmap_receive(struct rdmap_stream *stream, const uint8_t *segment, size_t len, bool may_wait);

/* Whether a segment only answers our own work, and so could pass a Send that waits. */
bool rdmap_is_answer(const uint8_t *segment, size_t len);

/* Sends an empty Write, which changes nothing at the peer, at the next message boundary. */
void rdmap_nudge(struct rdmap_stream *stream);

/* Work posted from now on is not sent, until sends are opened again. */
void rdmap_close_sends(struct rdmap_stream *stream);
void rdmap_open_sends(struct rdmap_stream *stream);

/* The peer's requests that come from now on get no Response. */
void rdmap_close_responses(struct rdmap_stream *stream);

/* Whether any work that may be sent has yet to complete. */
bool rdmap_has_sends(const struct rdmap_stream *stream);

/* Whether there is anything to send, now or once a Response has come. */
bool rdmap_has_output(const struct rdmap_stream *stream);

/* Whether the peer is in the middle of a message. */
bool rdmap_mid_message(const struct rdmap_stream *stream);

/* If the stream ends now, its oldest send completes with this status. */
void rdmap_blame_oldest(struct rdmap_stream *stream, enum rdmap_status status);

/* Each ends a running stream and flushes its work. segment is the one at fault, or NULL. */
void rdmap_stop(struct rdmap_stream *stream);
void rdmap_terminate(struct rdmap_stream *stream, enum rdmap_fault fault, const uint8_t *segment,
                     size_t len);

#endif
