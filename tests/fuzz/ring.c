/* SPDX-License-Identifier: BSD-2-Clause */
/* A peer that shares memory with program.h, and writes anything anywhere in it. */
#include "datapath/ring.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz/program.h"

enum peer_step {
	PEER_FRAME = STEP_PEER, /* how many more times, zeros to add16, and a chunk */
	PEER_SCRIBBLE,          /* enum place, offset16, and a chunk */
	PEER_READ,
	PEER_FIN,
	STEP_COUNT,
};

enum place {
	PLACE_NEXT_TO_READ,  /* by the program */
	PLACE_NEXT_TO_WRITE, /* by the program, if the peer has kept up */
	PLACE_IN_COUNTS,
	PLACE_OUT_COUNTS,
	PLACE_LAST_LINE,
	PLACE_COUNT,
};

enum {
	MAX_REPEATS = 32,
};

static struct {
	int fd;
	struct ring *rings;
	struct ring_writer out;
	struct ring_reader in;
	bool scribbled;
} peer;

static void ring_bell(void)
{
	send(peer.fd, "", 1, MSG_NOSIGNAL);
}

static void write_frames(struct input *input)
{
	const unsigned int count = take_u8(input) % MAX_REPEATS + 1;
	const size_t zero_count = take_u16(input);
	const struct input chunk = take_chunk(input);
	const size_t len = MAX(MIN(chunk.len + zero_count, RING_MAX_RECORD), 1);
	const size_t size = len + RING_RECORD_OVERHEAD;

	for (unsigned int i = 0; i < count && ring_room(&peer.out, size) >= size; i++) {
		memcpy(memset(ring_begin(&peer.out, len), 0, len), chunk.bytes,
		       MIN(chunk.len, len));
		ring_commit(&peer.out, len);
	}
	if (ring_wakes_reader(&peer.out))
		ring_bell();
}

static void scribble(struct input *input)
{
	uint8_t *const places[PLACE_COUNT] = {
		[PLACE_NEXT_TO_READ] = peer.out.ring->bytes + peer.out.position % RING_LEN,
		[PLACE_NEXT_TO_WRITE] = peer.in.ring->bytes + peer.in.position % RING_LEN,
		[PLACE_IN_COUNTS] = (uint8_t *)peer.out.ring,
		[PLACE_OUT_COUNTS] = (uint8_t *)peer.in.ring,
		[PLACE_LAST_LINE] = peer.out.ring->bytes + RING_LEN - RING_LINE,
	};
	uint8_t *const place = places[take_u8(input) % PLACE_COUNT];
	uint8_t *const at = place + take_u16(input);
	const struct input chunk = take_chunk(input);

	memcpy(at, chunk.bytes, chunk.len);
	peer.scribbled = true;
}

static void read_frames(void)
{
	const uint64_t end = peer.in.position + RING_LEN;
	struct iovec record;

	while (peer.in.position < end && ring_read(&peer.in, &record) == RING_RECORD) {
		require(record.iov_len <= RING_MAX_RECORD);
		require((uint8_t *)record.iov_base + record.iov_len <=
		        (uint8_t *)(peer.in.ring + 1));
		require(peer.scribbled || is_well_formed(record.iov_base, record.iov_len));
	}
	require(peer.scribbled || ring_is_empty(&peer.in));
	if (ring_release(&peer.in))
		ring_bell();
	ring_reader_may_sleep(&peer.in);
}

static void step(struct input *input)
{
	const unsigned int kind = take_u8(input) % STEP_COUNT;

	if (kind == PEER_FRAME)
		write_frames(input);
	else if (kind == PEER_SCRIBBLE)
		scribble(input);
	else if (kind == PEER_READ)
		read_frames();
	else if (kind == PEER_FIN)
		shutdown(peer.fd, SHUT_WR);
	else
		program_step(kind, input);
}

const char *fuzz_prepare(void)
{
	return NULL;
}

void fuzz_one(struct input input)
{
	struct conn_handoff handoff = { .memory_fd = memfd_create("rings", 0),
		                        .agreement = take_terms(&input) };
	const bool first = handoff.agreement.role == IWCM_ROLE_ACTIVE;
	int ends[2];

	require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	require(ftruncate(handoff.memory_fd, IWCM_SHARED_MEMORY_LEN) == 0);
	peer.rings = mmap(NULL, IWCM_SHARED_MEMORY_LEN, PROT_READ | PROT_WRITE, MAP_SHARED,
	                  handoff.memory_fd, 0);
	require(peer.rings != MAP_FAILED);
	peer.fd = ends[1];
	peer.out = (struct ring_writer){ .ring = &peer.rings[!first] };
	peer.in = (struct ring_reader){ .ring = &peer.rings[first] };
	peer.scribbled = false;
	handoff.fd = ends[0];
	handoff.agreement.memory = first ? IWCM_MEMORY_FIRST : IWCM_MEMORY_SECOND;
	program_start(&handoff);
	while (input.len > 0)
		step(&input);
	close(peer.fd);
	program_finish();
	munmap(peer.rings, IWCM_SHARED_MEMORY_LEN);
}
