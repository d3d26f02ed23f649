/* SPDX-License-Identifier: BSD-2-Clause */
/* The blocks of a pcapng file that has one interface, with bare IP packets and times in
 * microseconds. */
#ifndef COMMON_PCAPNG_H
#define COMMON_PCAPNG_H

#include <stdint.h>

enum {
	PCAPNG_SECTION = 0x0a0d0d0a,
	PCAPNG_INTERFACE = 1,
	PCAPNG_PACKET = 6,
	PCAPNG_BYTE_ORDER = 0x1a2b3c4d,
	PCAPNG_VERSION = 1,
	PCAPNG_LINK_RAW_IP = 101,
};

/* Each block has its length at both ends. */
struct pcapng_start {
	struct {
		uint32_t type, len, byte_order;
		uint16_t major, minor;
		uint32_t section_len[2]; /* all ones: not known */
		uint32_t len_again;
	} section;
	struct {
		uint32_t type, len;
		uint16_t link_type, reserved;
		uint32_t snap_len; /* 0: none */
		uint32_t len_again;
	} interface;
};

/* The packet follows, padded to four bytes, and then the length again. */
struct pcapng_packet {
	uint32_t type, len, interface, time_high, time_low, captured_len, original_len;
};

static inline struct pcapng_start pcapng_start(void)
{
	const uint32_t section_len = sizeof(((struct pcapng_start *)0)->section);
	const uint32_t interface_len = sizeof(((struct pcapng_start *)0)->interface);

	return (struct pcapng_start){
		{ PCAPNG_SECTION,
		  section_len,
		  PCAPNG_BYTE_ORDER,
		  PCAPNG_VERSION,
		  0,
		  { UINT32_MAX, UINT32_MAX },
		  section_len },
		{ PCAPNG_INTERFACE, interface_len, PCAPNG_LINK_RAW_IP, 0, 0, interface_len },
	};
}

#endif
