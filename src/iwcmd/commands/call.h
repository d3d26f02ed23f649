/* SPDX-License-Identifier: BSD-2-Clause */
/* One command of <iwcm/abi.h> on its way through its handler. */
#ifndef IWCMD_COMMANDS_CALL_H
#define IWCMD_COMMANDS_CALL_H

#include "iwcmd/connections/id.h"

struct call {
	struct connections *connections;
	struct link *link;
	struct id *id; /* the one that the handle names, for a command that needs one */
	struct iwcm_abi_header header;
	union {
		struct iwcm_abi_versions versions;
		struct iwcm_abi_listen listen;
		struct iwcm_abi_connect connect;
		struct iwcm_abi_idle idle;
		struct iwcm_abi_connect_qp connect_qp;
		struct iwcm_abi_params params;
		struct iwcm_abi_notify notify;
		struct iwcm_abi_disconnect disconnect;
		struct iwcm_abi_number number;
		struct iwcm_abi_end end;
		struct iwcm_abi_restore restore;
		struct iwcm_fault fault;
		struct iwcm_abi_count count;
		struct iwcm_abi_ask ask;
	} body;
	size_t body_len;
	int fd;                 /* that came with it; a handler that keeps it sets this to -1 */
	int mapper_fd;          /* the same for a UDP socket behind it */
	enum iwcm_reason limit; /* the one that it ran into, if any */

	union {
		struct iwcm_abi_versions versions;
		struct iwcm_abi_number number;
		struct iwcm_id_info ids[IWCM_ABI_PAGE_IDS];
		struct iwcm_id_detail detail;
		struct iwcm_path paths[IWCM_MAX_PATHS];
		struct iwcm_stats stats;
		struct iwcm_status status;
		struct iwcm_abi_device device;
		struct iwcm_fault faults[IWCM_MAX_FAULTS];
	} reply;
	size_t reply_len;
	int reply_fd;
};

/* Returns 0 or a negative errno. */
typedef int call_handler(struct call *call);

/* connection.c: a client's own ids. */
call_handler call_listen, call_connect, call_answer, call_notify, call_disconnect, call_destroy;
void destroy_id(struct id *id, enum iwcm_reason reason);

/* Whether the handle is one that the client may choose, and is free or only idle. */
bool call_has_new_handle(const struct call *call);

/* Makes call->id, with a socket or -1. Takes that over in any case. -EDQUOT past a limit. */
int call_make_id(struct call *call, int fd);

/* Makes call->id from the TCP socket that came with the call. */
int call_adopt_socket(struct call *call);

/* Makes a listener of call->id, or frees it. */
int call_start_listener(struct call *call, const struct iwcm_abi_listen *terms);

/*
 * Ends a connect that gave this error, or 0, and returns the status for its reply. A failure goes
 * out as a CONNECT_ERROR instead if it was at a limit, or if the client wants no reply.
 */
int call_report_connect(const struct call *call, enum iwcm_role role, int error);

/* by_hand.c: leases of QP numbers, and the socket pairs of iwcm_connect_qp(). */
call_handler call_lease, call_connect_qp;

/* Whether the QP that an id is to dial waits for such a pair, as an earlier release's does. */
bool is_awaited_by_pair(const struct id *id);

/* Has a restored id and its peer, if that is back too, list each other. */
void rejoin_by_hand(struct id *id);

/* idle.c. The second frees the id that the handle names, if that is idle. */
call_handler call_list_idle;
void call_drop_idle_id(const struct call *call);

/* restore.c: what a client hands back after a restart. */
call_handler call_resume, call_restore;

/* devices.c */
call_handler call_enrol, call_count, call_tally, call_ask;

/* inspect.c: all the ids that a client may see. */
call_handler call_query, call_dump, call_dump_closed, call_status, call_show, call_end,
	call_monitor, call_stats, call_add_fault, call_list_faults, call_clear_fault,
	call_list_paths;

#endif
