/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The connection manager's core: nodes, their state machine, listeners and loopback partners.
 * It does no I/O and reads no clock. Its host, which is the daemon or a test, gives it inputs with
 * the time, and carries out the actions that they yield.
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
	/* From the socket. The host may report each step of a close more than once. */
	CM_IN_TCP_ACCEPTED,
	CM_IN_TCP_CONNECTED,
	CM_IN_FRAME,
	CM_IN_BAD_FRAME,
	CM_IN_FIN_SENT, /* the data path has sent its FIN, or says that it is about to */
	CM_IN_FIN_ACKED,
	CM_IN_PEER_FIN,
	CM_IN_TCP_CLOSED, /* both FINs have been sent and acknowledged */
	CM_IN_TCP_ERROR,
	/* From the node's deadline, and from its listener */
	CM_IN_TIMEOUT,
	CM_IN_BACKLOG_ROOM,
	CM_IN_LISTENER_GONE,
	/* From an owner whose connection an earlier daemon made */
	CM_IN_RESTORE,
	/* For an initiator that may ask the peer's port mapper */
	CM_IN_PEER_SILENT, /* the first dial has gone unanswered for a while */
	CM_IN_MAPPING,     /* the outcome of CM_DO_ASK_MAPPER */
	CM_INPUT_COUNT,
};

struct cm_input {
	enum cm_input_kind kind;
	enum iwcm_reason reason; /* of what ends a connection, if known */
	uint16_t terminate;      /* with a reason that is a Terminate */
	bool from_peer;          /* the peer found the reason, and sent it in a TLS alert */
	bool link_is_down;       /* so that is the reason for a time-out, or for no route */
	bool abandoned;          /* DISCONNECT: the owner has stopped reading */
	int error;               /* TCP_ERROR: an errno */
	const struct iwcm_abi_params *params;   /* CONNECT, ACCEPT and REJECT */
	const struct iwcm_fault *fault;         /* CONNECT: what is to go wrong, or NULL */
	const struct mpa_frame *frame;          /* FRAME */
	const struct iwcm_abi_restore *earlier; /* RESTORE */
	enum iwcm_portmap portmap; /* MAPPING. From MAPPED on, the host dials the mapped port */
};

/* As much of an input as it takes to fail for it later. */
struct cm_failure {
	enum cm_input_kind kind;
	enum iwcm_reason reason;
	int error;
};

/* The host does these in this order, and then raises the event. */
enum cm_action {
	CM_DO_RESET = 1 << 0, /* reset the TCP connection, and keep the socket */
	CM_DO_CONNECT = 1 << 1,
	CM_DO_SHARE = 1 << 2, /* give the node and its partner memory for their hand-offs */
	CM_DO_SEND = 1 << 3,
	CM_DO_SEND_FIN = 1 << 4,
	CM_DO_CLOSE = 1 << 5,
	CM_DO_HAND_OFF = 1 << 6, /* the socket goes with the event */
	CM_DO_ASK_MAPPER = 1 << 7,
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
	CM_WATCH_SILENCE, /* the peer must wait for our Reply, so any byte is a BAD_FRAME */
	CM_WATCH_RESET,   /* only a reset; a FIN is reported under the next interest */
	CM_WATCH_CLOSE,   /* a FIN or a reset; the data path reads the bytes */
	CM_WATCH_DISCARD, /* the same, and drop the bytes, since nobody else reads them */
};

/* A TCP connection as its initiator sees it. It is a hash key, so it has no padding. */
struct cm_tuple {
	uint64_t netns;
	struct in6_addr source;
	struct in6_addr destination;
	uint32_t source_port;
	uint32_t destination_port;
};

/* Each client numbers its QPs by itself, since iWARP never sends a QP number. A hash key too. */
struct cm_qp_key {
	uint64_t client;
	uint32_t device;
	uint32_t number; /* 0: none */
};

TAILQ_HEAD(cm_queue, cm_node);

/* The connections that a listener has taken, until they are answered. Each is in one queue. */
struct cm_children {
	struct cm_queue half_open; /* no Request yet */
	struct cm_queue waiting;   /* with a Request, for room in the backlog */
	struct cm_queue announced; /* to the owner, by a CONNECT_REQUEST */
	uint32_t announced_count;
	uint32_t backlog;
};

/* What the node's owner, the client that made it or was told of it, still wants of it. */
enum cm_owner {
	CM_OWNER_NONE,   /* nothing: it has not been told yet, or has had its last event */
	CM_OWNER_EVENTS, /* its events */
	CM_OWNER_READS,  /* those, and the bytes on the socket, which it has been handed */
};

/* How far a connection got. The closing states do not tell, since a Reject passes them too. */
enum cm_progress {
	CM_SETTING_UP,
	CM_REJECTING,    /* we have sent a Reject, and hold back our FIN for a moment */
	CM_REJECTED,     /* we have sent both */
	CM_AGREED,       /* the agreement is final, and the owner has been handed the socket */
	CM_ESTABLISHED,  /* and ESTABLISHED has been raised */
	CM_DISCONNECTED, /* and DISCONNECTED too */
};

/* Whether the other end of the connection is a node of ours too: a loopback partner. */
enum cm_pairing {
	CM_UNPAIRED,
	CM_DIALLING,  /* in cm->dialling: a listener of ours may yet accept it */
	CM_REJOINING, /* in cm->rejoining: it is restored, and its partner is not yet */
	CM_PAIRED,    /* it has a partner, or had one that has been released */
};

/* One listener, or one end of a connection. */
struct cm_node {
	struct cm *cm;
	enum iwcm_role role;
	enum iwcm_state state;
	enum cm_progress progress;
	enum cm_owner owner;
	uint64_t deadline_ns; /* when the host is to dispatch CM_IN_TIMEOUT; or NEVER */
	struct iwcm_cause cause;

	uint32_t flags; /* enum iwcm_conn_flags, from its owner's connect or accept */
	bool relayed;   /* the host carries its bytes through TLS, so it must not share memory */
	bool restored;  /* an earlier daemon made the connection */
	bool over_pair; /* the host has a socket pair for TCP, and lets go of it at the hand-off */

	struct cm_qp_key qp; /* the host sets qp.client */
	bool has_qp;         /* it is in cm->qps */
	UT_hash_handle by_qp;

	enum iwcm_fault_kind fault; /* that was injected into its connect */
	uint32_t fault_after_ms;
	bool is_struck; /* by that fault or its partner's, so its failure is injected */

	struct mpa_offer offer;
	struct mpa_frame peer_frame; /* without its private data */
	struct mpa_agreement agreement;
	uint16_t private_data_len; /* ours while we connect, then the peer's */
	uint8_t private_data[MPA_MAX_PRIVATE_DATA];

	uint64_t give_up_ns;     /* when a connect fails, however many tries it has had */
	uint64_t retry_until_ns; /* until when a connect that is refused is tried again */
	uint32_t refusals;
	enum mpa_revision first_revision; /* of its offer, before mpa.fallback */

	bool may_ask_mapper; /* the host sets this before the connect */
	enum iwcm_portmap portmap;
	bool has_failure; /* which is put off until the mapper has answered */
	struct cm_failure failure;

	struct cm_children children; /* of a listener */
	struct cm_node *listener;    /* of a child, until it is answered */
	struct cm_queue *queue;      /* the one of that listener's that it is in */
	TAILQ_ENTRY(cm_node) siblings;

	enum cm_pairing pairing;
	struct cm_node *partner;         /* while both ends exist; else NULL */
	enum iwcm_reason partner_reason; /* why the partner ended, if it has */
	uint16_t partner_terminate;
	bool peer_extensions;  /* the partner's owner set IWCM_CONN_EXTENSIONS */
	struct cm_tuple tuple; /* its key while it is DIALLING or REJOINING */
	UT_hash_handle by_tuple;
};

static inline bool cm_has_agreed(const struct cm_node *node)
{
	return node->progress >= CM_AGREED;
}

static inline bool cm_was_established(const struct cm_node *node)
{
	return node->progress >= CM_ESTABLISHED;
}

static inline bool cm_sent_reject(const struct cm_node *node)
{
	return node->progress == CM_REJECTING || node->progress == CM_REJECTED;
}

/* Whether its other end is or was on this daemon. */
static inline bool cm_is_loopback(const struct cm_node *node)
{
	return node->pairing == CM_REJOINING || node->pairing == CM_PAIRED;
}

/* What the core calls in its host. */
struct cm_host {
	/*
	 * Carries out one step's actions, and then waits for the node's interest and deadline. It
	 * must not dispatch. Returns 0, or the errno of a connect or send that failed at once.
	 */
	int (*perform)(struct cm_node *node, const struct cm_actions *actions);
	/* The node is CLOSED, and nothing in the core points to it. */
	void (*release)(struct cm_node *node);
};

struct cm {
	const struct cm_settings *settings;
	const struct cm_host *host;
	struct cm_node *dialling;  /* active nodes that a listener of ours may yet accept */
	struct cm_node *rejoining; /* restored nodes whose partner may yet be restored too */
	struct cm_node *qps;       /* the local QP table */
};

/* Each makes an INITED node, which waits for LISTEN, CONNECT or TCP_ACCEPTED respectively. */
void cm_init_listener(struct cm_node *node, struct cm *cm, uint32_t backlog);
void cm_init_active(struct cm_node *node, struct cm *cm);
void cm_init_child(struct cm_node *node, struct cm_node *listener);

/* The same for one that is only listed, and gets no input. */
void cm_init_idle(struct cm_node *node, struct cm *cm);

/* The same for a connection that an earlier daemon made. It waits for RESTORE. */
void cm_init_restored(struct cm_node *node, struct cm *cm, enum iwcm_role role);

/* The same for one that waits to be joined to its peer by a socket pair. TCP_CONNECTED says that it
 * has its socket. */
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

/* What the host is to watch the node's socket for now. */
enum cm_interest cm_interest(const struct cm_node *node);

/* The host reports each connect() of an active node, so that its other end can find it. */
void cm_partner_dialled(struct cm_node *active, const struct cm_tuple *tuple);

/* The active node that dialled tuple and has yet to meet its other end, or NULL. */
struct cm_node *cm_partner_dialler(const struct cm *cm, const struct cm_tuple *tuple);

/*
 * Pairs a new child with that node, if there is one. The host must first check that both sockets
 * are still connected, and by this tuple. The child's connection may have died in the kernel's
 * queue, and the other node's owner may have connected its socket somewhere else.
 */
void cm_partner_find(struct cm_node *child, const struct cm_tuple *tuple);

/* Whether the data of these two ends goes through shared memory. */
bool cm_partners_share(const struct cm_node *one, const struct cm_node *other);

/* Pairs a restored node with its other end, now or when that is restored. */
void cm_partner_rejoin(struct cm_node *node, const struct cm_tuple *tuple);

#endif
