/* SPDX-License-Identifier: BSD-2-Clause */
/* A peer's bytes on a socket pair, through MPA and a provider into the memory of program.h. */
#include <iwcm/mpa.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz/program.h"

enum peer_step {
	PEER_SEGMENT = STEP_PEER, /* where to split its FPDU, zeros to add16, and a chunk */
	PEER_BYTES,               /* a chunk */
	PEER_READ,
	PEER_FIN,
	STEP_COUNT,
};

enum {
	SOCKET_ROOM = 32 * 1024, /* small, so that sends get held back */
};

static struct {
	int fd;
	struct mpa_stream out;
	struct mpa_stream in;
	size_t received_len;
} peer;
static uint8_t received[2 * MPA_MAX_ULPDU];

/* What finds no room is lost, which is one more way to damage the stream. */
static void send_bytes(const uint8_t *bytes, size_t len)
{
	send(peer.fd, bytes, len, MSG_NOSIGNAL);
	program_progress();
}

static void send_segment(struct input *input)
{
	static uint8_t zeros[MPA_MAX_MULPDU];
	static uint8_t wire[2 * MPA_MAX_ULPDU];
	const size_t split = take_u8(input);
	const size_t zero_count = take_u16(input);
	const struct input chunk = take_chunk(input);
	const size_t chunk_len = MIN(chunk.len, MPA_MAX_MULPDU);
	const struct iovec pieces[] = { { (void *)chunk.bytes, chunk_len },
		                        { zeros, MIN(zero_count, MPA_MAX_MULPDU - chunk_len) } };
	const size_t len = mpa_fpdu_encode(&peer.out, pieces, ARRAY_LEN(pieces), wire);

	if (split % len > 0)
		send_bytes(wire, split % len);
	send_bytes(wire + split % len, len - split % len);
}

/* Whatever the program is sent, what it sends is well formed. */
static void read_segments(void)
{
	const ssize_t len = recv(peer.fd, received + peer.received_len,
	                         sizeof(received) - peer.received_len, 0);
	struct mpa_fpdu fpdu;
	enum mpa_status status;
	size_t at = 0;

	peer.received_len += MAX(len, 0);
	while ((status = mpa_fpdu_decode(&peer.in, received + at, peer.received_len - at, &fpdu)) ==
	       MPA_OK) {
		require(is_well_formed(fpdu.ulpdu, fpdu.ulpdu_len));
		at += fpdu.wire_len;
	}
	require(status == MPA_INCOMPLETE);
	peer.received_len -= at;
	memmove(received, received + at, peer.received_len);
}

static void step(struct input *input)
{
	const unsigned int kind = take_u8(input) % STEP_COUNT;

	if (kind == PEER_SEGMENT) {
		send_segment(input);
	} else if (kind == PEER_BYTES) {
		const struct input chunk = take_chunk(input);

		peer.out.offset += chunk.len;
		send_bytes(chunk.bytes, chunk.len);
	} else if (kind == PEER_READ) {
		read_segments();
	} else if (kind == PEER_FIN) {
		shutdown(peer.fd, SHUT_WR);
	} else {
		program_step(kind, input);
	}
}

const char *fuzz_prepare(void)
{
	return NULL;
}

void fuzz_one(struct input input)
{
	const struct iwcm_agreement terms = take_terms(&input);
	const int room = SOCKET_ROOM;
	int ends[2];

	require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	require(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &room, sizeof(room)) == 0);
	peer.fd = ends[1];
	peer.out = (struct mpa_stream){ .crc = terms.crc, .markers = terms.receive_markers };
	peer.in = (struct mpa_stream){ .crc = terms.crc, .markers = terms.send_markers };
	peer.received_len = 0;
	program_start(&(struct conn_handoff){ .fd = ends[0], .memory_fd = -1, .agreement = terms });
	while (input.len > 0)
		step(&input);
	read_segments();
	close(peer.fd);
	program_finish();
}
