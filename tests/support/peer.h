/* SPDX-License-Identifier: BSD-2-Clause */
/* A peer that says whatever a test likes to the device's server end. */
#ifndef TESTS_PEER_H
#define TESTS_PEER_H

#include <iwcm/mpa.h>

#include "core/packet.h"
#include "datapath/ring.h"
#include "support/device.h"

/* DDP and RDMAP headers, up to the STag or the MSN. */
#define WRITE "c140"
#define WRITE_PART "8140"
#define RESPONSE "c142"
#define RESPONSE_PART "8142"
#define SEND "4143 00000000 00000000"
#define SEND_PART "0143 00000000 00000000"
#define READ "4141 00000000 00000001"
#define TERMINATE "4147 00000000 00000002 00000001 00000000"

/* The peer needs these. */
#define PEER_SETTINGS "data.first_send_wait=0", "loopback.data=shm"

enum carrier {
	OVER_TCP,    /* a bare socket, at revision 1 with CRC */
	OVER_MEMORY, /* in native frames */
	CARRIER_COUNT,
};

struct peer {
	int fd;
	struct mpa_stream out;
	struct mpa_stream in;
	struct iwcm_channel *channel; /* this and the rings only over memory */
	struct ring *rings;
	struct ring_writer writer;
	struct ring_reader reader;
	uint8_t received[MPA_MAX_ULPDU + 16];
};

extern struct peer peer;

/* Starts the server with a healthy connection, which the peer must not be able to harm. */
void start_with_bystander(const char *const settings[]);
void expect_bystander_unharmed(void);

/* Connects with no RTR. The server accepts. */
void peer_connect(enum carrier carrier);
void peer_close(void);

/* Sends one frame as it is. Returns false if the connection is gone. */
bool peer_send_frame(const void *frame, size_t len);

/* The same for a DDP segment. Over memory it is translated, which must be possible. */
bool peer_send(const void *segment, size_t len);

/* The same in hex, as a format for printf(). */
__attribute__((format(printf, 1, 2))) bool peer_say(const char *format, ...);

/* Asks for the start of a region. */
bool peer_read(uint32_t msn, const struct ibv_mr *mr, uint32_t len);

/* Returns the length of the next frame but a nudge, now in peer.received; 0 at the close. */
size_t peer_receive(void);

/* Whether that frame is a Read Response, and whether it ends its message. */
bool peer_got_response(void);
bool peer_got_last(void);

/* Passes over other frames. Returns the Terminate's length. The close must follow it. */
size_t peer_expect_terminate(uint16_t code);

/* Waits until the daemon has this reason for the end of a QP's first connection. */
struct iwcm_cause await_reason(const struct end *end, enum iwcm_reason reason);

#endif
