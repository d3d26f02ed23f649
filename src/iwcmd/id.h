/* SPDX-License-Identifier: BSD-2-Clause */
/* An id: a cm_node with its socket, timer and owner. This is where the core's actions are done. */
#ifndef IWCMD_ID_H
#define IWCMD_ID_H

#include "iwcmd/link.h"

struct id {
	struct cm_node node;
	struct daemon *daemon;
	struct user *user;
	TAILQ_ENTRY(id) of_user;
	uint64_t number;
	uint64_t partner_number; /* it outlasts the link, so that the story can be followed */
	uint64_t born_ns;
	struct owner owner;

	struct link *link; /* NULL before a child is announced, and once its owner has let go */
	uint64_t handle;
	bool report_drops;

	uint32_t half_open_count; /* of a listener's children */
	struct id *half_open_at;  /* the listener that counts this one among them, or NULL */
	TAILQ_ENTRY(id) of_half_open;

	int fd;
	union iwcm_addr local;
	union iwcm_addr remote;
	uint16_t bound_port; /* of an active socket, as its owner gave it to us */
	enum cm_interest watching;
	uint32_t ready; /* the epoll events that wait to be served */
	struct chore serving;
	struct event *timer;
	struct chore expiring;
	uint64_t timer_ns;
	uint64_t headway; /* of a close, at the last look */
	bool headway_is_known;

	struct relay *relay;       /* while it has a TLS connection */
	struct iwcm_tls_info *tls; /* and from then on */
	struct id_queue *line;     /* where its relay waits, if it does */
	TAILQ_ENTRY(id) in_line;

	enum iwcm_memory memory;
	int memory_fd; /* until the hand-off; else -1 */

	uint32_t peer_qp_num; /* of one that is connected by hand */
	uint64_t netns;
	uint32_t path_migrations;
	enum iwcm_state counted_as; /* in the daemon's stats */
	struct iwcm_history history;
	struct iwcm_tcp_stats last_tcp; /* once TCP or fd is closed */

	uint16_t received_len;
	uint8_t *received; /* the start of a frame that comes in pieces, or NULL */

	UT_hash_handle by_number;
	UT_hash_handle by_handle;
};

extern const struct cm_host id_host;

/* Takes over fd on success. The caller sets netns, initialises the node, and dispatches its first
 * input. */
struct id *id_new(struct user *user, const struct owner *owner, int fd);
void id_free(struct id *id);

/* Returns false if memory ran out. */
bool id_attach(struct id *id, struct link *link, uint64_t handle);
void id_detach(struct id *id);

struct id *id_by_number(const struct daemon *daemon, uint64_t number);
struct id *id_by_handle(const struct link *link, uint64_t handle);

/* cm_dispatch() at the present time. The id may be gone afterwards. */
int id_dispatch(struct id *id, const struct cm_input *input);

/* Fails an id that is not established, for a limit. It is gone afterwards. */
void id_refuse(struct id *id, enum iwcm_reason limit);

/* Forgets the start of a frame. */
void id_drop_received(struct id *id);

/* Has the id and its node's partner, if it has one, list each other. */
void id_note_partner(struct id *id);

/* The socket on which MPA is spoken, and which the owner gets. */
int id_stream(const struct id *id);

void id_describe(const struct id *id, struct iwcm_id_info *info);

/* The event that a step raises, with no listen_handle yet. */
void id_compose_event(const struct id *id, const struct cm_actions *actions,
                      struct iwcm_abi_event *event);

/* Stops watching a listener for a moment, while there is no room for more peers. */
void id_pause_accepting(struct id *listener);

#endif
