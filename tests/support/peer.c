/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/peer.h"

#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "provider/native/native.h"
#include "support/translate.h"

struct peer peer;

static struct end bystander;
static struct end its_server;

void start_with_bystander(const char *const settings[])
{
	connect_pair(settings);
	bystander = client;
	its_server = server;
}

/* Each time has a word of its own, since ThreadSanitizer cannot see that the last Read is over. */
void expect_bystander_unharmed(void)
{
	static size_t at;

	at += sizeof(uint64_t);
	its_server.memory[at] = bystander.memory[at] + 1;
	post_send(&bystander, IBV_WR_RDMA_READ, at + 1, its_server.mr);
	expect_completion(&bystander, IBV_WC_SUCCESS);
	ck_assert_uint_eq(bystander.memory[at], its_server.memory[at]);
}

static void connect_over_tcp(void)
{
	uint8_t reply[MPA_FRAME_HEADER_LEN];

	peer.fd = raw_connect(&address);
	raw_send(peer.fd, REQUEST_KEY "40 01 0000");
	accept_next();
	ck_assert_int_eq(recv(peer.fd, reply, sizeof(reply), MSG_WAITALL), sizeof(reply));
	peer.in.crc = peer.out.crc = true;
}

static void connect_over_memory(void)
{
	const struct iwcm_conn_param param = { .flags = IWCM_CONN_NATIVE, .ird = 128, .ord = 128 };
	struct iwcm_event event;
	iwcm_id id;

	peer.channel = iwcm_open(NULL, 0);
	iwcm_create_id(peer.channel, &id, NULL);
	iwcm_connect(peer.channel, id, &address.sa, &param);
	accept_next();
	ck_assert_int_eq(iwcm_get_event(peer.channel, &event, PATIENCE_MS), 0);
	ck_assert_int_eq(event.type, IWCM_EVENT_ESTABLISHED);
	peer.fd = event.fd;
	peer.rings = mmap(NULL, IWCM_SHARED_MEMORY_LEN, PROT_READ | PROT_WRITE, MAP_SHARED,
	                  event.memory_fd, 0);
	ck_assert_ptr_ne(peer.rings, MAP_FAILED);
	close(event.memory_fd);

	const bool first = event.info.agreement.memory == IWCM_MEMORY_FIRST;
	peer.writer.ring = &peer.rings[first];
	peer.reader.ring = &peer.rings[!first];
}

void peer_connect(enum carrier carrier)
{
	memset(&peer, 0, sizeof(peer));
	if (carrier == OVER_TCP)
		connect_over_tcp();
	else
		connect_over_memory();
}

void peer_close(void)
{
	close(peer.fd);
	if (!peer.rings)
		return;
	iwcm_close(peer.channel);
	munmap(peer.rings, IWCM_SHARED_MEMORY_LEN);
}

static bool ring_bell(void)
{
	return send(peer.fd, "", 1, MSG_NOSIGNAL) == 1;
}

/* Returns false at the close. */
static bool await_bell(void)
{
	uint8_t doorbells[64];

	require(poll(&(struct pollfd){ peer.fd, POLLIN, 0 }, 1, PATIENCE_MS) == 1);
	return recv(peer.fd, doorbells, sizeof(doorbells), 0) > 0;
}

bool peer_send_frame(const void *frame, size_t len)
{
	static uint8_t fpdu[2 * MPA_MAX_MULPDU];
	const struct iovec piece = { (void *)frame, len };

	if (!peer.rings) {
		const size_t wire_len = mpa_fpdu_encode(&peer.out, &piece, 1, fpdu);

		return send(peer.fd, fpdu, wire_len, MSG_NOSIGNAL) == (ssize_t)wire_len;
	}
	while (ring_room(&peer.writer, RING_LEN / 4) < RING_LEN / 4) {
		if (ring_writer_may_sleep(&peer.writer, RING_LEN / 4) && !await_bell())
			return false;
	}
	memcpy(ring_begin(&peer.writer, len), frame, len);
	ring_commit(&peer.writer, len);
	return !ring_wakes_reader(&peer.writer) || ring_bell();
}

bool peer_send(const void *segment, size_t len)
{
	struct bytes frame;

	if (!peer.rings)
		return peer_send_frame(segment, len);
	require(translate(segment, len, &frame));
	return peer_send_frame(frame.data, frame.len);
}

bool peer_say(const char *format, ...)
{
	char text[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	const struct bytes segment = hex(text);
	return peer_send(segment.data, segment.len);
}

bool peer_read(uint32_t msn, const struct ibv_mr *mr, uint32_t len)
{
	return peer_say(READ "%08x 00000000 00000001 Z*8 %08x %08x %016" PRIx64, msn, len, mr->rkey,
	                (uint64_t)(uintptr_t)mr->addr);
}

static size_t receive_fpdu(void)
{
	struct mpa_fpdu fpdu;
	enum mpa_status status;
	size_t len = 0;

	while ((status = mpa_fpdu_decode(&peer.in, peer.received, len, &fpdu)) == MPA_INCOMPLETE) {
		const ssize_t more = recv(peer.fd, peer.received + len, fpdu.wire_len - len, 0);

		if (more == 0 && len == 0)
			return 0;
		require(more > 0);
		len += (size_t)more;
	}
	require(status == MPA_OK);
	memmove(peer.received, fpdu.ulpdu, fpdu.ulpdu_len);
	return fpdu.ulpdu_len;
}

static size_t receive_record(void)
{
	struct iovec record;

	while (ring_reader_may_sleep(&peer.reader)) {
		if (!await_bell() && ring_is_empty(&peer.reader))
			return 0;
	}
	require(ring_read(&peer.reader, &record) == RING_RECORD);
	memcpy(peer.received, record.iov_base, record.iov_len);
	if (ring_release(&peer.reader))
		ring_bell();
	return record.iov_len;
}

static bool got(unsigned int native_type, uint8_t rdmap_control)
{
	return peer.rings ? peer.received[0] == native_type << NATIVE_TYPE_SHIFT
	                  : peer.received[1] == rdmap_control;
}

bool peer_got_response(void)
{
	return got(PACKET_READ_RESPONSE, 0x42);
}

bool peer_got_last(void)
{
	return peer.rings ? peer.received[1] & NATIVE_LAST : peer.received[0] & 0x40;
}

size_t peer_receive(void)
{
	size_t len;

	do
		len = peer.rings ? receive_record() : receive_fpdu();
	while (len > 0 && len <= 14 && got(NATIVE_HELLO, 0x40));
	return len;
}

size_t peer_expect_terminate(uint16_t code)
{
	size_t len;

	do {
		len = peer_receive();
		require(len > 0);
	} while (!got(PACKET_TERMINATE, 0x47));
	if (!peer.rings)
		assert_bytes(peer.received, 18, TERMINATE);

	const uint16_t actual = peer.rings ? peer.received[2] | peer.received[3] << 8
	                                   : get_be16(peer.received + 18);
	ck_assert_msg(actual == code, "Terminate %04x, not %04x", actual, code);
	ck_assert_uint_eq(peer_receive(), 0);
	return len;
}

/* The daemon numbers its ids from 1, and remembers those that have closed. */
static struct iwcm_cause cause_of(const struct end *end, struct iwcm_channel *channel)
{
	struct iwcm_id_detail detail;

	for (uint64_t number = 1; iwcm_show_id(channel, number, &detail) == 0; number++) {
		if (detail.info.qp_num == end->qp->qp_num)
			return detail.info.cause;
	}
	return (struct iwcm_cause){ 0 };
}

struct iwcm_cause await_reason(const struct end *end, enum iwcm_reason reason)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	struct iwcm_channel *const channel = iwcm_open(NULL, 0);
	struct iwcm_cause cause;

	while ((cause = cause_of(end, channel)).reason != reason && clock_now_ns() < deadline)
		poll(NULL, 0, 2);
	iwcm_close(channel);
	ck_assert_str_eq(iwcm_reason_name(cause.reason), iwcm_reason_name(reason));
	return cause;
}
