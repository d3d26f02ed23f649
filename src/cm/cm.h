/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The connection manager's core: nodes, their state machine, listeners and loopback partners.
 * It does no I/O and reads no clock. Inputs come with the time, and yield actions for the host.
 */
#ifndef CM_CM_H
#define CM_CM_H

#include <iwcm/abi.h>
#include <iwcm/mpa.h>
#include <sys/queue.h>

#include "common/hash.h"

enum {
	CM_STATE_COUNT = IWCM_STATE_CLOSED + 1,
	CM_MAX_BACKLOG = 1024,
	CM_RING_FORMATS = IWCM_CONN_SHARED_MEMORY | IWCM_CONN_NATIVE,
};

enum cm_loopback_data {
	CM_LOOPBACK_SHM,
	CM_LOOPBACK_TCP,
};

struct cm_settings {
	uint32_t revision; /* enum mpa_revision */
	bool crc;
	bool markers;
	bool fallback;
	uint32_t loopback_data; /* enum cm_loopback_data */
	uint32_t rtr_set;       /* enum mpa_rtr: what an initiator offers */
	uint32_t request_ms;
	uint32_t reply_ms;
	uint32_t answer_ms;
	uint32_t close_ms;
	uint32_t timewait_ms;
};

enum cm_input_kind {
	/* From the owner */
	CM_IN_LISTEN,
	CM_IN_CONNECT,
	CM_IN_ACCEPT,
	CM_IN_REJECT,
	CM_IN_COMM_EST,
	CM_IN_DISCONNECT,
	CM_IN_ABORT,
	CM_IN_DESTROY,
	/* From the socket. Those about its close may repeat. */
	CM_IN_TCP_ACCEPTED,
	CM_IN_TCP_CONNECTED,
	CM_IN_FRAME,
	CM_IN_BAD_FRAME,
	CM_IN_FIN_SENT, /* by the data path, which may announce it ahead */
	CM_IN_FIN_ACKED,
	CM_IN_PEER_FIN,
	CM_IN_TCP_CLOSED, /* both FINs are through */
	CM_IN_TCP_ERROR,
	/* From the node's deadline, and from its listener */
	CM_IN_TIMEOUT,
	CM_IN_BACKLOG_ROOM,
	CM_IN_LISTENER_GONE,
	/* From an owner whose connection an earlier daemon made */
	CM_IN_RESTORE,
	CM_INPUT_COUNT,
};

struct cm_input {
	enum cm_input_kind kind;
	enum iwcm_reason reason; /* of what ends a connection, if known */
	uint16_t terminate;      /* with a reason that is a Terminate */
	bool from_peer;          /* the reason is the peer's own, which it has told us */
	bool abandoned;          /* DISCONNECT: the owner has stopped reading */
	int error;               /* TCP_ERROR: an errno */
	const struct iwcm_abi_params *params;   /* CONNECT, ACCEPT and REJECT */
	const struct iwcm_fault *fault;         /* CONNECT: what is to go wrong, or NULL */
	const struct mpa_frame *frame;          /* FRAME */
	const struct iwcm_abi_restore *earlier; /* RESTORE */
};

/* The host does these in this order, and then raises the event. */
enum cm_action {
	CM_DO_DISSOLVE = 1 << 0, /* reset the TCP connection, and keep the socket */
	CM_DO_CONNECT = 1 << 1,
	CM_DO_SHARE = 1 << 2, /* give the node and its partner memory for their hand-offs */
	CM_DO_SEND = 1 << 3,
	CM_DO_SEND_FIN = 1 << 4,
	CM_DO_CLOSE = 1 << 5,
	CM_DO_HAND_OFF = 1 << 6, /* the socket goes with the event */
};

struct cm_actions {
	enum iwcm_state from;
	unsigned int todo; /* enum cm_action */
	enum iwcm_event_type event;
	bool event_has_data; /* the node's private_data goes with the event */
	size_t send_len;
	uint8_t send[MPA_MAX_FRAME_LEN];
};

/* What the host watches a node's socket for. */
enum cm_interest {
	CM_WATCH_NOTHING,
	CM_WATCH_ACCEPTS,
	CM_WATCH_CONNECT,
	CM_WATCH_FRAME,
	CM_WATCH_SILENCE, /* any byte is a BAD_FRAME */
	CM_WATCH_RESET, /* a FIN is of no use yet, and is reported again under the next interest */
	CM_WATCH_CLOSE, /* the bytes are the data path's */
	CM_WATCH_DISCARD, /* nobody else reads, and unread bytes would hold up the close */
};

/* A TCP connection as its initiator sees it. It is a hash key, so it has no padding. */
struct cm_tuple {
	uint64_t netns;
	struct in6_addr source;
	struct in6_addr destination;
	uint32_t source_port;
	uint32_t destination_port;
};

/* QP numbers never cross an iWARP wire, so each client has its own. A hash key, like cm_tuple. */
struct cm_qp_key {
	uint64_t client;
	uint32_t device;
	uint32_t number; /* 0: none */
};

TAILQ_HEAD(cm_queue, cm_node);

/* A listener's children until they are answered. Each is in one queue. */
struct cm_children {
	struct cm_queue half_open; /* no Request yet */
	struct cm_queue waiting;   /* beyond the backlog */
	struct cm_queue announced;
	uint32_t announced_count;
	uint32_t backlog;
};

struct cm_node {
	struct cm *cm;
	enum iwcm_state state;
	enum iwcm_role role;
	uint64_t deadline_ns; /* the host answers it with CM_IN_TIMEOUT; or NEVER */
	struct iwcm_cause cause;

	bool owned;      /* an owner knows of it and wants its events */
	bool handed_off; /* and so may have the socket */
	bool relayed;    /* the host carries its bytes through TLS, and nothing may go round that */
	bool turned_down;  /* we sent a Reject */
	bool fin_owed;     /* and have yet to send our FIN */
	bool established;  /* ESTABLISHED was raised */
	bool restored;     /* by an earlier daemon */
	bool disconnected; /* DISCONNECTED was raised */

	struct cm_qp_key qp; /* the host sets client */
	bool has_qp;         /* it is in cm->qps */
	UT_hash_handle by_qp;

	enum iwcm_fault_kind fault;
	uint32_t fault_after_ms;

	struct mpa_offer offer;
	struct mpa_frame peer_frame; /* without its private data */
	struct mpa_agreement agreement;
	bool agreed;
	uint16_t private_data_len; /* ours while we connect, then the peer's */
	uint8_t private_data[MPA_MAX_PRIVATE_DATA];

	uint64_t give_up_ns;     /* on a connect, retries included */
	uint64_t retry_until_ns; /* on being refused */

	struct cm_children children;
	struct cm_node *listener;
	struct cm_queue *queue;
	TAILQ_ENTRY(cm_node) siblings;

	struct cm_node *partner;
	enum iwcm_reason partner_reason;
	bool loopback;         /* it has or had a partner */
	uint32_t ring_formats; /* those of CM_RING_FORMATS that its owner set */
	bool extensions;       /* its owner set IWCM_CONN_EXTENSIONS */
	bool peer_extensions;  /* and so did its partner's */
	bool dialling;         /* it is in cm->dialling */
	bool single;           /* it is in cm->singles */
	struct cm_tuple tuple;
	UT_hash_handle by_tuple;
};

/* The host's side. */
struct cm_host {
	/*
	 * Carries out one step's actions, and follows the node's interest and deadline. It must not
	 * dispatch. Returns 0, or the errno of a connect or send that failed at once.
	 */
	int (*perform)(struct cm_node *node, const struct cm_actions *actions);
	/* The node is CLOSED, and nothing in the core points to it. */
	void (*release)(struct cm_node *node);
};

struct cm {
	const struct cm_settings *settings;
	const struct cm_host *host;
	struct cm_node *dialling; /* active nodes that a listener of ours may yet accept */
	struct cm_node *singles;  /* restored nodes whose partner may yet be restored too */
	struct cm_node *qps;      /* the local QP table */
};

/* Each makes an INITED node, which waits for LISTEN, CONNECT or TCP_ACCEPTED in turn. */
void cm_init_listener(struct cm_node *node, struct cm *cm, uint32_t backlog);
void cm_init_active(struct cm_node *node, struct cm *cm);
void cm_init_child(struct cm_node *node, struct cm_node *listener);

/* The same for a connection that an earlier daemon made. It waits for RESTORE. */
void cm_init_restored(struct cm_node *node, struct cm *cm, enum iwcm_role role);

/* The same for a QP that is connected by hand. It waits for TCP_CONNECTED: the host has a socket.
 */
void cm_init_by_hand(struct cm_node *node, struct cm *cm, uint32_t qp_num);

/*
 * Runs one input to its end: the step, the host's part, and what follows for the node's listener or
 * children. The node may have been released on return. Returns 0, or the negative errno with which
 * an input was refused; then nothing has changed.
 */
int cm_dispatch(struct cm_node *node, const struct cm_input *input, uint64_t now_ns);

/* Whether the node's deadline is that of a graceful close. */
bool cm_is_closing(const struct cm_node *node);

/* In place of CM_IN_TIMEOUT, for a close whose data is still moving: starts its deadline again. */
void cm_extend_close(struct cm_node *node, uint64_t now_ns);

enum cm_interest cm_interest(const struct cm_node *node);

/* The host reports each connect() of an active node, so that its other end can find it. */
void cm_partner_dialled(struct cm_node *active, const struct cm_tuple *tuple);

/* The active node that dialled tuple and has yet to meet its other end, or NULL. */
struct cm_node *cm_partner_dialler(const struct cm *cm, const struct cm_tuple *tuple);

/*
 * Links a new child to that node, if there is one. A tuple outlasts its connection, in a listener's
 * queue and in a node whose owner has taken its socket elsewhere. So the host must first see that
 * both sockets are still connected by it.
 */
void cm_partner_find(struct cm_node *child, const struct cm_tuple *tuple);

/* Whether the data of these two ends goes through shared memory. */
bool cm_partners_share(const struct cm_node *one, const struct cm_node *other);

/* Links a restored node to its other end, now or when that is restored. */
void cm_partner_rejoin(struct cm_node *node, const struct cm_tuple *tuple);

#endif
