/* SPDX-License-Identifier: BSD-2-Clause */
/* Inside libiwcm. These functions return 0 or a negative errno, and need the channel's lock. */
#ifndef LIBIWCM_CHANNEL_H
#define LIBIWCM_CHANNEL_H

#include <iwcm/abi.h>
#include <iwcm/iwcm.h>
#include <stdbool.h>
#include <sys/queue.h>

#include "common/hash.h"
#include "common/lock.h"
#include "libiwcm/uplink.h"

enum {
	OPTION_COUNT = IWCM_OPTION_QP_PORT + 1,
	OPTION_UNSET = -1,
};

/* As much of an id's state as it takes to refuse a wrong call without asking the daemon. */
enum phase {
	PHASE_IDLE,
	PHASE_LISTENING,
	PHASE_REQUESTED,
	PHASE_CONNECTING,
	PHASE_AWAITING_RTR,
	PHASE_NOTIFIED,
	PHASE_CONNECTED,
	PHASE_DISCONNECTED,
	PHASE_ENDED, /* it has had its last event */
};

struct qp_key {
	uint32_t device;
	uint32_t number; /* 0: none */
};

struct client_id {
	iwcm_id handle;
	void *context;
	enum phase phase;
	int fd;         /* from bind until the daemon has it; a listener keeps its copy */
	bool is_listed; /* though it is IDLE: see idle.h */
	int options[OPTION_COUNT];
	uint16_t private_data_limit; /* of the answer to its request */
	struct iwcm_id_info info;    /* from its latest event */
	struct qp_key qp;

	/* What the next daemon will need to be told. */
	uint64_t born_ns;
	struct iwcm_abi_listen listen;
	uint32_t by_hand_flags;
	bool closed; /* by its owner */
	struct iwcm_abi_disconnect close;
	uint64_t cookie; /* of the socket that the owner was given */
	int owner_fd;    /* the number that it last had: see handoff.h */

	UT_hash_handle hh;
	UT_hash_handle by_qp;
	UT_hash_handle by_cookie;
};

struct iwcm_channel {
	struct lock lock;
	struct uplink link;
	pid_t pid;
	struct client_id *ids;
	struct client_id *qps; /* the ids that may hold a QP, by that QP */
	iwcm_id last_handle;
	iwcm_id last_child_handle;
	STAILQ_HEAD(, held_event) held; /* delivered before any more from the daemon */

	uint32_t *leases; /* the first QP number of each leased block */
	size_t lease_count;
	bool is_monitor;
	bool is_device;
	bool wants_path_events;

	bool may_start;         /* the daemon is the user's own, and ours to start again */
	uint64_t next_start_ns; /* not before then, after a start that failed */
	uint64_t next_round_ns; /* during an outage: when to poll and dial again */
};

/*
 * Sends a command, on a new link if the old one is lost. Unless reply is NULL, waits for that and
 * returns its status. Any id's phase may have moved on afterwards, but none is freed.
 */
int channel_call(struct iwcm_channel *channel, const struct command *command, struct reply *reply);

/* The same with no new link, for a command about an id that only the present daemon knows. */
int channel_tell(struct iwcm_channel *channel, const struct command *command, struct reply *reply);

/* Both return NULL on failure. */
struct client_id *channel_add_id(struct iwcm_channel *channel, iwcm_id handle, void *context);
struct client_id *channel_find_id(const struct iwcm_channel *channel, iwcm_id handle);
void channel_free_id(struct iwcm_channel *channel, struct client_id *id);

struct client_id *channel_find_qp(const struct iwcm_channel *channel, struct qp_key qp);

/* Records the QP that the id has claimed, or with a zero key that it has none. */
void channel_set_qp(struct iwcm_channel *channel, struct client_id *id, struct qp_key qp);

/* Releases the lock, and turns a result into the API's: 0, or -1 with errno. */
int channel_leave(struct iwcm_channel *channel, int result);

#endif
