/* SPDX-License-Identifier: BSD-2-Clause */
/* An id: a listener or one end of a connection, as a cm_node with a socket, timer and owner. */
#ifndef IWCMD_CONNECTIONS_ID_H
#define IWCMD_CONNECTIONS_ID_H

#include "common/util.h"
#include "iwcmd/clients/link.h"
#include "iwcmd/connections/connections.h"

struct id {
	struct cm_node node;
	struct connections *connections;
	struct user *user;
	enum quota quota; /* that it counts under */
	TAILQ_ENTRY(id) of_user;
	uint64_t number;
	uint64_t partner_number; /* kept after the partner has gone, for listings */
	uint64_t born_ns;
	struct owner owner;

	struct link *link; /* NULL while the node has no owner */
	uint64_t handle;
	uint64_t fault_number; /* of the rule that is to reset it once it is established; or 0 */
	bool report_drops;     /* a listener's owner is told of peers that send no valid Request */

	/* A child is half-open from its accept until its Request has come. */
	uint32_t half_open_count;      /* of a listener's children */
	struct id *half_open_listener; /* the listener that counts this one among them, or NULL */
	TAILQ_ENTRY(id) of_half_open;

	int fd;
	union iwcm_addr local;
	union iwcm_addr remote;
	unsigned int interface; /* see interface_traced() */
	uint16_t bound_port;    /* of an active socket, as its owner gave it to us */
	enum cm_interest watching;
	uint32_t ready; /* the epoll events that wait to be served */
	struct task serving;
	struct event *timer;
	struct task expiring;
	uint64_t timer_ns;    /* the deadline that the timer was set for */
	uint64_t bytes_moved; /* during a close, at the last check */
	bool bytes_moved_is_known;

	struct relay *relay;          /* while it has a TLS connection */
	struct shift *shift;          /* while a thread has that */
	struct iwcm_tls_info *tls;    /* about that, also after it has closed */
	struct id_queue *relay_queue; /* where its relay waits to run, or NULL */
	TAILQ_ENTRY(id) in_queue;

	struct mapper *mapper; /* that answers for a listener, or NULL */
	LIST_ENTRY(id) of_mapper;
	struct lookup *lookup;   /* while an initiator may ask the peer's mapper; else NULL */
	uint16_t named_port;     /* the peer's, once remote has the mapped one; else 0 */
	uint16_t preferred_port; /* ours, as we have told that mapper; or 0 */
	enum iwcm_portmap noted_portmap; /* as monitors last heard of it */

	enum iwcm_memory memory;
	pid_t direct_pid; /* see struct iwcm_id_info */
	int memory_fd;    /* until the hand-off; else -1 */

	enum iwcm_service service;
	enum iwcm_standing standing;
	uint32_t named_qp_num; /* by the peer's Request, until the node has claimed a QP */
	uint32_t peer_qp_num;
	int pair_fd; /* the other end of its socket pair, until that is given to the listener; or -1
	              */
	uint64_t netns; /* its socket's SO_NETNS_COOKIE */
	bool offers_mptcp;
	struct multipath *multipath; /* from the hand-off, if the peer has taken that up; or NULL */
	uint32_t path_migrations;
	enum iwcm_state counted_as; /* the state that the stats count it under */
	struct iwcm_history history;
	struct iwcm_traffic traffic;
	struct iwcm_tcp_stats last_tcp; /* once TCP or fd is closed */

	uint16_t received_len;
	uint8_t *received; /* the start of a frame that comes in pieces, or NULL */

	UT_hash_handle by_number;
	UT_hash_handle by_handle;
};

static inline struct id *id_of(const struct cm_node *node)
{
	return CONTAINER_OF(node, struct id, node);
}

/*
 * Takes over fd, unless it returns NULL because memory ran out. The caller then sets netns,
 * initialises the node, and dispatches its first input.
 */
struct id *id_new(struct connections *connections, struct user *user, const struct owner *owner,
                  int fd);
void id_free(struct id *id);

static inline bool id_is_idle(const struct id *id)
{
	return id->quota == QUOTA_IDLE_IDS;
}

void id_count_under(struct id *id, enum quota quota);

/* Makes of an idle id what id_new() would return, but with its netns, number and handle. */
void id_wake(struct id *id, const struct owner *owner, int fd);

/* Gives the id a handle on a link of its user. Returns false if memory ran out. */
bool id_attach(struct id *id, struct link *link, uint64_t handle);
void id_detach(struct id *id);

struct id *id_by_number(const struct connections *connections, uint64_t number);
struct id *id_by_handle(const struct link *link, uint64_t handle);

/* cm_dispatch() at the present time. The id may be gone afterwards. */
int id_dispatch(struct id *id, const struct cm_input *input);

/* The same, but it ignores a refusal. Returns the id, or NULL if it is gone. */
struct id *id_feed(struct id *id, struct cm_input input);

/* The same for a call on its socket that has failed with this errno. */
void id_feed_error(struct id *id, int error);

/* Fails an id that is not established, because of a limit. It is gone afterwards. */
void id_refuse(struct id *id, enum iwcm_reason limit);

/* Has epoll report what the interest needs. Returns 0 or an errno. */
int id_watch(struct id *id, enum cm_interest interest);

/* Closes our copy of the socket, and frees what goes with it. */
void id_close_socket(struct id *id);

/* Forgets the start of a frame. */
void id_drop_received(struct id *id);

/* Has the id and its node's partner, if it has one, list each other. */
void id_note_partner(struct id *id);

/* The socket on which MPA is spoken, and which the owner gets. */
int id_stream(const struct id *id);

/* The kernel's counters, of all paths together. Once the socket is closed, the last ones. */
struct iwcm_tcp_stats id_tcp_stats(const struct id *id);

/* The key under which the two ends of the id's connection find each other. */
struct cm_tuple id_tuple(const struct id *id, const union iwcm_addr *initiator,
                         const union iwcm_addr *responder);

#endif
