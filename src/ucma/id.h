/* SPDX-License-Identifier: BSD-2-Clause */
/* rdma_cm's channels, ids and queued events. Everything here needs the link's lock. */
#ifndef UCMA_ID_H
#define UCMA_ID_H

#include <netinet/in.h> /* before the kernel's header, or musl's definitions clash */
#include <rdma/rdma_user_cm.h>

#include "common/hash.h"
#include "common/introduction.h"
#include "control/by_hand.h"
#include "control/link.h"
#include "verbs/device.h"

/* <rdma/rdma_cma.h> has these, but cannot be included beside the kernel's header. */
enum ucma_event_type {
	UCMA_ADDR_RESOLVED = 0,
	UCMA_ADDR_ERROR = 1,
	UCMA_ROUTE_RESOLVED = 2,
	UCMA_CONNECT_REQUEST = 4,
	UCMA_CONNECT_RESPONSE = 5,
	UCMA_CONNECT_ERROR = 6,
	UCMA_UNREACHABLE = 7,
	UCMA_REJECTED = 8,
	UCMA_ESTABLISHED = 9,
	UCMA_DISCONNECTED = 10,
	UCMA_TIMEWAIT_EXIT = 15,
	UCMA_USER = 18,
	UCMA_INTERNAL = 19,
};

enum ucma_state {
	UCMA_IDLE,
	UCMA_BOUND,
	UCMA_HAS_ADDR,
	UCMA_HAS_ROUTE,
	UCMA_LISTENING,
	UCMA_REQUESTED,
	UCMA_CONNECTING,
	UCMA_CONNECTED,
	UCMA_FAILED, /* or rejected by us */
	UCMA_CLOSED,
};

struct ucma_event {
	TAILQ_ENTRY(ucma_event) in_channel;
	TAILQ_ENTRY(ucma_event) in_owner;
	struct ucma_id *owner; /* the id that it counts for: for a request, the listener */
	uint64_t raised_ns;
	struct rdma_ucm_event_resp body;
};

struct ucma_channel {
	int fd;
	TAILQ_HEAD(, ucma_event) events;
	LIST_HEAD(, ucma_id) ids;
	pid_t reader;         /* the thread that took the latest event; or 0 */
	bool is_read_blindly; /* a call has found no event, so its reader does not poll first */
	uint64_t reader_expected_ns; /* after a close event: how long to wait for its next read */
	UT_hash_handle hh;
};

struct ucma_id {
	uint32_t number;
	uint64_t uid; /* librdmacm's name for it; a passive id has none until it is accepted */
	struct ucma_channel *channel;
	LIST_ENTRY(ucma_id) siblings;
	TAILQ_HEAD(, ucma_event) events; /* those in its channel that are its own */
	uint32_t events_reported;

	enum ucma_state state;
	enum iwcm_service service; /* IWARP, ROCE or LOOKUP */
	bool passive;
	union iwcm_addr local;
	union iwcm_addr remote;
	bool is_bound;
	bool is_probe;                          /* it was bound to any port of loopback */
	int ack_timeout;                        /* or -1 */
	int options[IWCM_OPTION_REUSEADDR + 1]; /* by enum iwcm_option; each may be -1 */
	bool wants_response; /* an initiator gets CONNECT_RESPONSE in place of ESTABLISHED */
	bool response_due;   /* an initiator may yet call rdma_establish() */
	bool answered;       /* a request that we have accepted or rejected */

	struct link_user link;
	bool peer_extensions; /* of a request */
	bool has_qp;
	struct claim claim; /* on that QP */
	struct conn_status reported;
	/* The daemon's ESTABLISHED, while something has yet to happen to it or its socket. */
	struct iwcm_event *held;
	bool daemon_disconnected; /* DISCONNECTED waits for this, and for the QP's last data */
	bool daemon_finished;     /* TIMEWAIT_EXIT waits for this */
	UT_hash_handle hh;

	/* Unless it is iWARP: what each end has said, and the depths that the peer's event gave. */
	struct introduction ours;
	struct introduction theirs;
	uint8_t responder_resources;
	uint8_t initiator_depth;
	struct reservation reservation;
};

/* MPA revision 1 states no Read depths. Report our largest then, as most cards do. */
static inline uint8_t ucma_depth_of(uint16_t stated)
{
	return (uint8_t)MIN(stated, (uint16_t)QP_MAX_READS);
}

/* Those that return a pointer give NULL on failure. */
struct ucma_channel *ucma_channel_new(int fd);
struct ucma_channel *ucma_channel_find(int fd);
void ucma_channel_free(struct ucma_channel *channel); /* it must have no ids left */

struct ucma_id *ucma_id_new(struct ucma_channel *channel);
struct ucma_id *ucma_id_find(uint32_t number);
bool ucma_port_is_bound(uint16_t port);
void ucma_id_free(struct ucma_id *id); /* it must have no events left */

/* Moves an id to another channel with its events, and with the ids of those that are requests. */
void ucma_id_migrate(struct ucma_id *id, struct ucma_channel *to);

/* Queues an event, and returns it so that the caller can fill in the rest. */
struct rdma_ucm_event_resp *ucma_raise(struct ucma_id *owner, enum ucma_event_type type,
                                       int status);

/* Takes the first event that is owner's, or anyone's if that is NULL. The caller frees it. */
struct ucma_event *ucma_take_event(struct ucma_channel *channel, const struct ucma_id *owner);

#endif
