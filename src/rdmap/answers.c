/* SPDX-License-Identifier: BSD-2-Clause */
/* Completes our work by what the peer says of it. */
#include "common/bytes.h"
#include "common/util.h"
#include "rdmap/inbound.h"

/* The Read or atomic that the next Response must be for, or NULL. */
static struct work *oldest_request(struct rdmap_stream *stream)
{
	stream->oldest_read = MAX(stream->oldest_read, stream->sends.head);
	for (; stream->oldest_read < stream->cut; stream->oldest_read++) {
		struct work *const work = queue_at(&stream->sends, stream->oldest_read);

		if (work_wants_response(work) && !work->answered)
			return work;
	}
	return NULL;
}

static enum rdmap_fault place_response(struct rdmap_stream *stream, struct work *work,
                                       const uint8_t *bytes, uint32_t len, bool last)
{
	if (!work_scatter(stream, work, bytes, len))
		return FAULT_LOCAL;
	if (last) {
		work->answered = true;
		stream->reads_out--;
		work_reap(stream);
	}
	return FAULT_NONE;
}

static enum rdmap_fault check_read_response(const struct work *work, const struct inbound *in)
{
	const uint32_t missing = work->len - work->done;

	if (work_is_atomic(work) || (in->len > 0 && in->header.stag != work->number))
		return FAULT_TAGGED_BAD_STAG;
	if ((in->len > 0 && in->header.offset != work->done) || in->len > missing ||
	    (in->header.last && in->len != missing))
		return FAULT_TAGGED_BOUNDS;
	return FAULT_NONE;
}

static enum rdmap_fault take_rtr_response(struct rdmap_stream *stream, const struct inbound *in)
{
	if (in->len > 0 || !in->header.last)
		return FAULT_TAGGED_BOUNDS;
	stream->rtr_read_out = false;
	stream->reads_out--;
	return FAULT_NONE;
}

enum rdmap_fault take_read_response(struct rdmap_stream *stream, const struct inbound *in)
{
	if (stream->rtr_read_out)
		return take_rtr_response(stream, in);

	struct work *const work = oldest_request(stream);
	if (!work)
		return FAULT_TAGGED_BAD_STAG;

	const enum rdmap_fault fault = check_read_response(work, in);
	if (fault != FAULT_NONE) {
		work->failure = RDMAP_BAD_RESPONSE;
		return fault;
	}
	return place_response(stream, work, in->payload, in->len, in->header.last);
}

enum rdmap_fault take_atomic_response(struct rdmap_stream *stream, const struct inbound *in)
{
	struct work *const work = stream->rtr_read_out ? NULL : oldest_request(stream);

	if (!work)
		return FAULT_OPCODE;
	if (!work_is_atomic(work) || in->len != RDMAP_ATOMIC_RESPONSE_LEN || !in->header.last ||
	    in->header.offset != 0 ||
	    rdmap_atomic_response_decode(in->payload).id != work->number) {
		work->failure = RDMAP_BAD_RESPONSE;
		return FAULT_STREAM;
	}

	const uint64_t original = rdmap_atomic_response_decode(in->payload).original;
	stream->receive_msn[DDP_QUEUE_ATOMIC_RESPONSE]++;
	return place_response(stream, work, (const uint8_t *)&original, sizeof(original), true);
}

enum rdmap_fault take_acknowledgement(struct rdmap_stream *stream, const struct inbound *in)
{
	const struct rdmap_tally before = stream->acknowledged;
	const struct rdmap_tally now = { in->header.stag, (uint32_t)in->header.offset };

	if (!stream->terms.acknowledged)
		return FAULT_OPCODE;
	if (now.messages - before.messages > stream->cut_so_far.messages - before.messages ||
	    now.bytes - before.bytes > stream->cut_so_far.bytes - before.bytes)
		return FAULT_STREAM;
	stream->acknowledged = now;
	stream->receive_msn[DDP_QUEUE_ATOMIC_RESPONSE]++;
	work_reap(stream);
	return FAULT_NONE;
}

static enum rdmap_status status_of_terminate(enum rdmap_fault fault)
{
	switch (fault) {
	case FAULT_NO_BUFFER:
		return RDMAP_REMOTE_NOT_READY;
	case FAULT_TOO_LONG:
	case FAULT_STREAM:
	case FAULT_OPCODE:
		return RDMAP_REMOTE_INVALID;
	default:
		return fault_is_about_access(fault) ? RDMAP_REMOTE_ACCESS : RDMAP_REMOTE_OPERATION;
	}
}

/* Sends and Writes have completed long before, so only a Read or an atomic can be blamed. */
static void blame_request(struct rdmap_stream *stream, enum rdmap_fault fault)
{
	struct work *const work = oldest_request(stream);

	if (work && fault != FAULT_CANNOT_INVALIDATE &&
	    ((fault & FAULT_CLASS_MASK) == FAULT_CLASS_PROTECTION ||
	     (work_is_atomic(work) && (fault == FAULT_STREAM || fault == FAULT_OPCODE))))
		work->failure = status_of_terminate(fault);
}

/* However odd a Terminate is, it is never answered with another. */
enum rdmap_fault take_terminate(struct rdmap_stream *stream, const struct inbound *in)
{
	const enum rdmap_fault fault =
		in->len >= sizeof(uint16_t) ? get_be16(in->payload) : FAULT_LOCAL;

	if (!stream->terms.acknowledged)
		blame_request(stream, fault);
	else if (fault != FAULT_LOCAL)
		rdmap_blame_oldest(stream, status_of_terminate(fault));
	else
		return FAULT_NONE; /* on InfiniBand, a peer's own trouble only shows as its silence
		                    */
	stream->fault = fault;
	work_flush(stream, RDMAP_GOT_TERMINATE);
	return FAULT_NONE;
}
