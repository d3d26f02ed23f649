/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/connections/frame.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "iwcmd/connections/qp_port.h"

static void feed_bad_frame(struct id *id, enum iwcm_reason reason)
{
	id_feed(id, (struct cm_input){ .kind = CM_IN_BAD_FRAME, .reason = reason });
}

static void keep_received(struct id *id, const uint8_t *bytes, size_t len)
{
	if (len == 0)
		return;
	id->received = malloc(len);
	if (!id->received) {
		id_feed_error(id, ENOMEM);
		return;
	}
	memcpy(id->received, bytes, len);
	id->received_len = (uint16_t)len;
}

static bool starts_tls_record(const uint8_t *bytes)
{
	enum {
		RECORD_ALERT = 21,
		RECORD_HANDSHAKE = 22,
		MAJOR_VERSION = 3,
	};

	return (bytes[0] == RECORD_ALERT || bytes[0] == RECORD_HANDSHAKE) &&
	       bytes[1] == MAJOR_VERSION;
}

static enum iwcm_reason reason_of_frame(enum mpa_status status, const uint8_t *bytes)
{
	switch (status) {
	case MPA_BAD_KEY:
		return starts_tls_record(bytes) ? IWCM_REASON_TLS_UNEXPECTED : IWCM_REASON_BAD_KEY;
	case MPA_BAD_REVISION:
		return IWCM_REASON_BAD_REVISION;
	default:
		return IWCM_REASON_BAD_LENGTH;
	}
}

/*
 * Appends to the *len bytes of a frame, up to end. Returns false if none came. The bytes are then
 * kept for the next call, or the node has been told that the connection ended, and may be gone.
 */
static bool receive_more(struct id *id, uint8_t *bytes, size_t *len, size_t end)
{
	const ssize_t more = recv(id_stream(id), bytes + *len, end - *len, MSG_DONTWAIT);

	if (more > 0)
		*len += (size_t)more;
	else if (more < 0 && errno == EAGAIN)
		keep_received(id, bytes, *len);
	else if (more < 0)
		id_feed_error(id, errno);
	else if (*len > 0)
		feed_bad_frame(id, IWCM_REASON_TRUNCATED);
	else
		id_feed(id, (struct cm_input){ .kind = CM_IN_PEER_FIN });
	return more > 0;
}

static void feed_frame(struct id *id, const struct mpa_frame *frame)
{
	if (id->node.role == IWCM_ROLE_PASSIVE)
		qp_port_read_request(id, frame->private_data, frame->private_data_len);
	id_feed(id, (struct cm_input){ .kind = CM_IN_FRAME, .frame = frame });
}

/* FPDUs may follow a Reply at once, and must stay in the socket. Nothing may follow a Request. */
void frame_read(struct id *id)
{
	const enum mpa_frame_kind kind =
		id->node.role == IWCM_ROLE_ACTIVE ? MPA_REPLY : MPA_REQUEST;
	/* One byte more than a frame, to notice data behind a Request. */
	uint8_t bytes[MPA_MAX_FRAME_LEN + 1] = { 0 };
	size_t len = id->received_len;
	struct mpa_frame frame;
	size_t frame_len;
	enum mpa_status status;

	if (len > 0)
		memcpy(bytes, id->received, len);
	id_drop_received(id);
	while ((status = mpa_frame_decode(kind, bytes, len, &frame, &frame_len)) ==
	       MPA_INCOMPLETE) {
		if (!receive_more(id, bytes, &len, kind == MPA_REPLY ? frame_len : sizeof(bytes)))
			return;
	}
	if (status != MPA_OK)
		feed_bad_frame(id, reason_of_frame(status, bytes));
	else if (len > frame_len)
		feed_bad_frame(id, IWCM_REASON_EARLY_DATA);
	else
		feed_frame(id, &frame);
}

void frame_expect_none(struct id *id)
{
	uint8_t byte;
	size_t len = 0;

	if (receive_more(id, &byte, &len, sizeof(byte)))
		feed_bad_frame(id, IWCM_REASON_EARLY_DATA);
}
