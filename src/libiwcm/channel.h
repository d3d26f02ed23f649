/* SPDX-License-Identifier: BSD-2-Clause */
/* Inside libiwcm. These functions return 0 or a negative errno, and need the channel's lock. */
#ifndef LIBIWCM_CHANNEL_H
#define LIBIWCM_CHANNEL_H

#include <iwcm/abi.h>
#include <iwcm/iwcm.h>
#include <stdbool.h>

#include "common/hash.h"
#include "common/lock.h"

enum {
	OPTION_COUNT = IWCM_OPTION_REPORT_DROPS + 1,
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
	int fd; /* from bind until the daemon has it; a listener keeps its copy */
	int options[OPTION_COUNT];
	uint16_t private_data_limit; /* of the answer to its request */
	struct iwcm_id_info info;    /* from its latest event */
	struct qp_key qp;
	UT_hash_handle hh;
	UT_hash_handle by_qp;
};

struct iwcm_channel {
	struct lock lock;
	int command_fd;
	int event_fd;
	pid_t pid;
	uint32_t version;
	struct client_id *ids;
	struct client_id *qps; /* the ids that may hold a QP: only then can a claim be refused */
	iwcm_id last_handle;
};

struct command {
	enum iwcm_abi_op op;
	iwcm_id handle;
	const void *body;
	size_t body_len;
	const int *fd; /* NULL if none goes along */
};

struct reply {
	void *body;
	size_t room;
	size_t len;
	int fd;
};

/* Sends a command. Unless reply is NULL, waits for that and returns its status. */
int channel_call(const struct iwcm_channel *channel, const struct command *command,
                 struct reply *reply);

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
