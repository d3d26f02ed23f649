/* SPDX-License-Identifier: BSD-2-Clause */
#include "tap/stream.h"

#include <errno.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <string.h>

#include "common/addr.h"
#include "common/clock.h"
#include "common/pcapng.h"
#include "common/syscalls.h"

enum {
	MAX_SEGMENT_LEN = IP_MAXPACKET - sizeof(struct ip6_hdr) - sizeof(struct tcphdr),
	IPV6_VERSION_BYTE = 0x60,
	IPV4_WORD = 3, /* of a mapped address */
	WORD_BITS = 32,
};

union ip_header {
	struct ip v4;
	struct ip6_hdr v6;
};

/* Returns its length. Checksums are left 0, as in a capture before a card's offload. */
static size_t make_ip_header(const struct stream *stream, enum side from, size_t len,
                             union ip_header *header)
{
	const struct in6_addr source = addr_as_v6(&stream->ends[from]);
	const struct in6_addr destination = addr_as_v6(&stream->ends[!from]);

	if (IN6_IS_ADDR_V4MAPPED(&source)) {
		header->v4 = (struct ip){ .ip_v = IPVERSION,
			                  .ip_hl = sizeof(header->v4) / sizeof(uint32_t),
			                  .ip_len = htons((uint16_t)(sizeof(header->v4) + len)),
			                  .ip_ttl = IPDEFTTL,
			                  .ip_p = IPPROTO_TCP,
			                  .ip_src.s_addr = source.s6_addr32[IPV4_WORD],
			                  .ip_dst.s_addr = destination.s6_addr32[IPV4_WORD] };
		return sizeof(header->v4);
	}
	header->v6 = (struct ip6_hdr){ .ip6_src = source, .ip6_dst = destination };
	header->v6.ip6_vfc = IPV6_VERSION_BYTE;
	header->v6.ip6_plen = htons((uint16_t)len);
	header->v6.ip6_nxt = IPPROTO_TCP;
	header->v6.ip6_hlim = IPDEFTTL;
	return sizeof(header->v6);
}

static struct pcapng_packet make_block(size_t packet_len)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);

	const uint64_t us = ((uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec) / NS_PER_US;
	return (struct pcapng_packet){
		.type = PCAPNG_PACKET,
		.len = (uint32_t)(sizeof(struct pcapng_packet) +
		                  roundup(packet_len, sizeof(uint32_t)) + sizeof(uint32_t)),
		.time_high = (uint32_t)(us >> WORD_BITS),
		.time_low = (uint32_t)us,
		.captured_len = (uint32_t)packet_len,
		.original_len = (uint32_t)packet_len,
	};
}

/* One write, so that no other process comes in between. */
static bool write_segment(struct stream *stream, enum side from, uint8_t flags,
                          const uint8_t *bytes, size_t len)
{
	struct tcphdr tcp = { .th_sport = htons(addr_port(&stream->ends[from])),
		              .th_dport = htons(addr_port(&stream->ends[!from])),
		              .th_seq = htonl(stream->sequence[from]),
		              .th_ack = flags & TH_ACK ? htonl(stream->sequence[!from]) : 0,
		              .th_off = sizeof(tcp) / sizeof(uint32_t),
		              .th_flags = flags,
		              .th_win = htons(UINT16_MAX) };
	union ip_header ip;
	const size_t ip_len = make_ip_header(stream, from, sizeof(tcp) + len, &ip);
	struct pcapng_packet block = make_block(ip_len + sizeof(tcp) + len);
	const struct iovec parts[] = {
		{ &block, sizeof(block) },
		{ &ip, ip_len },
		{ &tcp, sizeof(tcp) },
		{ (void *)bytes, len },
		{ &(uint32_t){ 0 }, roundup(len, sizeof(uint32_t)) - len },
		{ &block.len, sizeof(block.len) },
	};

	stream->sequence[from] += flags & TH_SYN ? 1 : (uint32_t)len;
	errno = ENOSPC; /* for a write that is short */
	return syscall(SYS_writev, stream->fd, parts, ARRAY_LEN(parts)) == block.len;
}

/* A new first number has Wireshark see a new connection, if the ports are used again. */
bool stream_start(struct stream *stream)
{
	stream->sequence[SIDE_INITIATOR] = stream->sequence[SIDE_RESPONDER] =
		(uint32_t)clock_now_ns();
	return write_segment(stream, SIDE_INITIATOR, TH_SYN, NULL, 0) &&
	       write_segment(stream, SIDE_RESPONDER, TH_SYN | TH_ACK, NULL, 0) &&
	       write_segment(stream, SIDE_INITIATOR, TH_ACK, NULL, 0);
}

bool stream_write(struct stream *stream, enum side from, const uint8_t *bytes, size_t len)
{
	for (size_t done = 0; done < len; done += MAX_SEGMENT_LEN) {
		if (!write_segment(stream, from, TH_ACK | TH_PUSH, bytes + done,
		                   MIN(len - done, (size_t)MAX_SEGMENT_LEN)))
			return false;
	}
	return true;
}
