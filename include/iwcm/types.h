/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the client API and the socket ABI have in common. Enums only grow at the end, and the
 * structs keep their size: new fields come out of the reserved ones, which are zero.
 */
#ifndef IWCM_TYPES_H
#define IWCM_TYPES_H

#include <netinet/in.h>
#include <stdint.h>

enum {
	IWCM_MAX_PRIVATE_DATA = 512,  /* 508 if IRD and ORD are exchanged, as by default */
	IWCM_MAX_DEPTH = 0x3ffe,      /* of an IRD or ORD */
	IWCM_DEPTH_UNSTATED = 0x3fff, /* the peer sent no IRD or ORD */
	IWCM_COMM_LEN = 16,
	IWCM_INTERFACE_LEN = 16,
	IWCM_QP_LEASE_LEN = 256, /* QP numbers in a lease */
	IWCM_SHARED_MEMORY_LEN = 1 << 20,
	IWCM_QP_NUM_LIMIT = 1 << 24,
};

/* Where an id is in its life. iwcm(7) explains each. */
enum iwcm_state {
	IWCM_STATE_INITED,
	IWCM_STATE_LISTENING,
	IWCM_STATE_SYN_SENT,
	IWCM_STATE_ESTABLISHED, /* TCP only: the MPA Request has yet to come */
	IWCM_STATE_MPAREQ_SENT,
	IWCM_STATE_MPAREQ_RCVD,
	IWCM_STATE_MPAREJ_RCVD,
	IWCM_STATE_ACCEPTING,
	IWCM_STATE_TSA, /* connected; the application has the socket */
	IWCM_STATE_FIN_WAIT1,
	IWCM_STATE_FIN_WAIT2,
	IWCM_STATE_CLOSE_WAIT,
	IWCM_STATE_LAST_ACK,
	IWCM_STATE_CLOSING,
	IWCM_STATE_TIME_WAIT,
	IWCM_STATE_LISTENER_DESTROYED,
	IWCM_STATE_CLOSED,
};

enum iwcm_event_type {
	IWCM_EVENT_NONE,
	IWCM_EVENT_CONNECT_REQUEST,
	IWCM_EVENT_HANDOFF, /* here is the socket: read the RTR, then notify COMM_EST */
	IWCM_EVENT_ESTABLISHED,
	IWCM_EVENT_REJECTED,
	IWCM_EVENT_UNREACHABLE,
	IWCM_EVENT_CONNECT_ERROR,
	IWCM_EVENT_DISCONNECTED,
	IWCM_EVENT_TIMEWAIT_EXIT,
	IWCM_EVENT_MONITOR,  /* only after iwcm_monitor() */
	IWCM_EVENT_PATH_MIG, /* a multipath connection has lost a path; see IWCM_OPEN_PATH_EVENTS */
};

/* Why a connection failed or ended. iwcm_reason_text() puts each in words. */
enum iwcm_reason {
	IWCM_REASON_NONE,
	IWCM_REASON_LOCAL_CLOSE,
	IWCM_REASON_PEER_CLOSED,
	IWCM_REASON_REJECTED,
	IWCM_REASON_NO_LISTENER,
	IWCM_REASON_NO_ROUTE,
	IWCM_REASON_RESET,
	IWCM_REASON_TCP_TIMEOUT,
	IWCM_REASON_REQUEST_TIMEOUT,
	IWCM_REASON_REPLY_TIMEOUT,
	IWCM_REASON_ANSWER_TIMEOUT,
	IWCM_REASON_RTR_TIMEOUT,
	IWCM_REASON_CLOSE_TIMEOUT,
	IWCM_REASON_BAD_KEY,
	IWCM_REASON_BAD_REVISION,
	IWCM_REASON_BAD_LENGTH,
	IWCM_REASON_EARLY_DATA,
	IWCM_REASON_TRUNCATED,
	IWCM_REASON_NO_MATCHING_RTR,
	IWCM_REASON_INSUFFICIENT_IRD,
	IWCM_REASON_PRIVATE_DATA_TOO_LONG,
	IWCM_REASON_TERMINATE_SENT,
	IWCM_REASON_TERMINATE_RECEIVED,
	IWCM_REASON_LISTENER_DESTROYED,
	IWCM_REASON_ID_DESTROYED,
	IWCM_REASON_OWNER_DIED,
	IWCM_REASON_ABORTED,
	IWCM_REASON_SYSTEM_ERROR,
	IWCM_REASON_DAEMON_LOST,
	IWCM_REASON_OPERATOR,
	IWCM_REASON_NO_PEER_QP,
	IWCM_REASON_TLS_NOT_ALLOWED,
	IWCM_REASON_TLS_PLAIN_PEER,
	IWCM_REASON_TLS_WRONG_AUTHORITY,
	IWCM_REASON_TLS_WRONG_NAME,
	IWCM_REASON_TLS_EXPIRED,
	IWCM_REASON_TLS_BAD_CERTIFICATE,
	IWCM_REASON_TLS_TIMEOUT,
	IWCM_REASON_TLS_FAILED,
	/* The [limits] of iwcmd.conf(5). Their errno is EDQUOT. */
	IWCM_REASON_TOO_MANY_LINKS,
	IWCM_REASON_TOO_MANY_IDS,
	IWCM_REASON_TOO_MANY_UNREAD,
	IWCM_REASON_TOO_MANY_LEASES,
	IWCM_REASON_TOO_MANY_MONITORS,
	IWCM_REASON_TOO_MANY_HALF_OPEN,
	/* The device of a QP's peer is of another release, so they cannot be connected by hand. */
	IWCM_REASON_PEER_RELEASE,
	IWCM_REASON_PEER_NOT_READY, /* by hand: a Send has had RNRs for too long */
	/* Why one device has rejected another's Request. */
	IWCM_REASON_WRONG_GID,
	IWCM_REASON_WRONG_QP_NUMBER,
	IWCM_REASON_WRONG_PSN,
	IWCM_REASON_WRONG_QP_TYPE,
	IWCM_REASON_OTHER_USER,
	IWCM_REASON_OUT_OF_REACH,
	IWCM_REASON_OTHER_PERSONALITY,
	IWCM_REASON_CROSSED,
	IWCM_REASON_PORTMAP_REJECTED,
	IWCM_REASON_LINK_DOWN,
	IWCM_REASON_TLS_REVOKED,
	IWCM_REASON_TLS_WRONG_PURPOSE,
	IWCM_REASON_TLS_UNEXPECTED,
	IWCM_REASON_TLS_BAD_CRL,
};

/* What has come of the port mapper, by which a card's host tells where its listeners really are. */
enum iwcm_portmap {
	IWCM_PORTMAP_NONE,
	/* An initiator has asked the peer's host. */
	IWCM_PORTMAP_ASKED,
	IWCM_PORTMAP_MAPPED,
	IWCM_PORTMAP_UNMAPPED, /* the answer named the same port */
	IWCM_PORTMAP_REJECTED,
	IWCM_PORTMAP_ABSENT,
	IWCM_PORTMAP_SILENT,
	/* Who answers for a listener. */
	IWCM_PORTMAP_ANSWERING,
	IWCM_PORTMAP_LEFT_TO_OTHERS, /* its UDP port is taken, or the host has an iWARP device */
};

/* Kinds of ready-to-receive message (RFC 6581). The values combine into sets. */
enum iwcm_rtr {
	IWCM_RTR_NONE = 0,
	IWCM_RTR_SEND = 1 << 0,
	IWCM_RTR_WRITE = 1 << 1,
	IWCM_RTR_READ = 1 << 2,
	IWCM_RTR_ALL = IWCM_RTR_SEND | IWCM_RTR_WRITE | IWCM_RTR_READ,
};

enum iwcm_role {
	IWCM_ROLE_LISTENER,
	IWCM_ROLE_ACTIVE,
	IWCM_ROLE_PASSIVE,
	IWCM_ROLE_BY_HAND, /* one of two QPs that the daemon has joined by a socket pair */
	IWCM_ROLE_IDLE,    /* it is bound or resolved, and has yet to listen or connect */
};

/* What a connection is for. With all but the first, its private data starts with the device's. */
enum iwcm_service {
	IWCM_SERVICE_IWARP,
	IWCM_SERVICE_ROCE,   /* rdma_cm between devices that present themselves as RoCE cards */
	IWCM_SERVICE_LOOKUP, /* rdma_cm's UDP port space, which asks for a UD QP's number */
	/* These are by hand. The first is a listener, and its children until their Requests. */
	IWCM_SERVICE_QP_PORT,
	IWCM_SERVICE_RC,
	IWCM_SERVICE_UC,
	IWCM_SERVICE_UD,
};

/* What the daemon can tell of a by-hand connection's other end. */
enum iwcm_standing {
	IWCM_STANDING_UNKNOWN,
	IWCM_STANDING_SAME_USER,
	IWCM_STANDING_OTHER_USER,
	IWCM_STANDING_OUT_OF_REACH, /* it is another host, and device.reach says host */
};

enum iwcm_conn_flags {
	/* Keep trying for 100 ms while nobody listens, for programs that race their server. */
	IWCM_CONN_RETRY_REFUSED = 1 << 0,
	/* These override the daemon's [mpa] settings for one connection. */
	IWCM_CONN_CRC = 1 << 1,
	IWCM_CONN_NO_CRC = 1 << 2,
	IWCM_CONN_MARKERS = 1 << 3,
	IWCM_CONN_NO_MARKERS = 1 << 4,
	IWCM_CONN_EXACT_RTR = 1 << 5, /* offer all of rtr_set */
	/* The caller's data path takes iwcm's own messages, which no standard has: see iwcm(7). */
	IWCM_CONN_EXTENSIONS = 1 << 6,
	/*
	 * Each names a format of the device's rings. Loopback partners that set the same flag get
	 * shared memory, and their socket then carries no FPDUs. Set at most one.
	 */
	IWCM_CONN_SHARED_MEMORY = 1 << 7, /* DDP segments, as earlier devices use */
	IWCM_CONN_NATIVE = 1 << 8,        /* the device's own messages */
	/* For the device: it dials a QP's port, to which the settings for by-hand QPs apply. */
	IWCM_CONN_BY_HAND = 1 << 9,
	/* Send the RTR that the Reply names even if it was not offered, and do not fail. */
	IWCM_CONN_ANY_RTR = 1 << 10,
	IWCM_CONN_ALL_FLAGS = (1 << 11) - 1,
};

/* Whether the data goes through shared memory, and which of its two ends this is. */
enum iwcm_memory {
	IWCM_MEMORY_NONE,
	IWCM_MEMORY_FIRST,
	IWCM_MEMORY_SECOND,
};

/* data.fpdu, as it applies to one connection. */
enum iwcm_fpdus {
	IWCM_FPDUS_LARGE,
	IWCM_FPDUS_MSS,
	IWCM_FPDUS_AUTO, /* as MSS, unless the data path finds that the peer is iwcm too */
};

enum iwcm_notify_event {
	IWCM_NOTIFY_COMM_EST, /* the peer's first FPDU has arrived */
	IWCM_NOTIFY_PATH_MIG, /* the route may have changed */
};

/* How iwcm_disconnect_ex() and iwcm_end_id() end a connection. */
enum iwcm_close_mode {
	IWCM_CLOSE_GRACEFUL,  /* the daemon sends the FIN */
	IWCM_CLOSE_ANNOUNCED, /* the caller sends it, between two FPDUs */
	IWCM_CLOSE_RESET,
	IWCM_CLOSE_ABANDONED, /* graceful, and the daemon discards whatever still comes */
};

union iwcm_addr {
	struct sockaddr sa;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

/*
 * What MPA agreed, and the daemon's settings for the data path. Until the hand-off all is zero,
 * except that a CONNECT_REQUEST already has peer_extensions.
 */
struct iwcm_agreement {
	uint8_t revision;
	uint8_t crc;             /* 0 or 1 */
	uint8_t send_markers;    /* 0 or 1 */
	uint8_t receive_markers; /* 0 or 1 */
	uint8_t rtr;             /* enum iwcm_rtr */
	uint8_t role;            /* enum iwcm_role */
	uint16_t ird;
	uint16_t ord;
	uint8_t peer_extensions;     /* 1: a loopback partner set IWCM_CONN_EXTENSIONS */
	uint8_t memory;              /* enum iwcm_memory */
	uint32_t first_send_wait_ms; /* a responder without an RTR waits so long to send first */
	uint32_t receive_wait_ms;    /* a Send waits this long for a receive buffer */
	uint32_t rtr_nudge_ms;       /* between prods while our Read RTR is unanswered; or 0 */
	uint32_t timewait_ms;
	uint8_t small_fpdus; /* enum iwcm_fpdus; unless 0, each FPDU is to fit one TCP segment */
	uint8_t crc_copy;    /* 1: large Sends and Writes are copied before their CRC is taken */
	uint16_t datagram_idle_s; /* a UD connection is closed after so long unused; or 0 */
};

/* Why a connection failed or ended, in full. */
struct iwcm_cause {
	int32_t status;       /* 0 or a negative errno */
	uint8_t reason;       /* enum iwcm_reason */
	uint8_t from_partner; /* 1 if the reason is the loopback partner's, or a TLS peer's */
	uint16_t terminate;   /* of a Terminate: layer << 12 | type << 8 | code */
};

enum {
	/* In a cause's terminate, with any other reason: an injected fault has brought it about. */
	IWCM_CAUSE_INJECTED = 0xffff,
};

/* One id, as the daemon lists it. */
struct iwcm_id_info {
	uint64_t number;  /* unique in the daemon, and never reused */
	uint64_t partner; /* the number of the other end, if this daemon has it too; else 0 */
	uint64_t age_ns;
	union iwcm_addr local;
	union iwcm_addr remote; /* AF_UNSPEC for a listener */
	struct iwcm_agreement agreement;
	struct iwcm_cause cause;
	uint32_t pid;
	uint32_t uid;
	uint32_t qp_num; /* 0 if none was named */
	uint8_t state;   /* enum iwcm_state */
	uint8_t role;    /* enum iwcm_role */
	uint8_t fault;   /* enum iwcm_fault_kind: the fault that was injected */
	uint8_t tls;     /* 1: the daemon relays it through TLS, and its owner gets a UNIX socket */
	char comm[IWCM_COMM_LEN];           /* terminated, but otherwise any bytes */
	uint64_t netns;                     /* its socket's SO_NETNS_COOKIE */
	char interface[IWCM_INTERFACE_LEN]; /* that has the local address; only in listings */
	uint32_t device;                    /* with qp_num */
	uint32_t path_migrations;
	uint32_t peer_qp_num; /* 0 unless the two ends have named their QPs to each other */
	uint8_t service;      /* enum iwcm_service */
	uint8_t standing;     /* enum iwcm_standing */
	uint16_t named_port;  /* that the owner asked for, if remote has a mapped one; else 0 */
	uint8_t portmap;      /* enum iwcm_portmap */
	uint8_t multipath;    /* 1: both ends have taken up MPTCP */
	uint8_t failed;       /* 1: it has ended, or is ending, in a failure */
	uint8_t reserved0;
	uint32_t
		direct_pid; /* the partner's, if the two share memory and may try loopback.direct */
	uint32_t reserved[6];
};

/* What an IWCM_EVENT_MONITOR is about. */
enum iwcm_note_kind {
	IWCM_NOTE_STEP,     /* a change of state, an event for the owner, or both */
	IWCM_NOTE_PATH_MIG, /* value is the path MTU */
	IWCM_NOTE_MISSED,   /* the monitor fell behind, and value notes were dropped */
	IWCM_NOTE_PORTMAP,  /* info.portmap has changed; or a listener was asked for, by info.remote
	                     */
	/* Only a device gets these. */
	IWCM_NOTE_FAULTS,   /* its user's faults have changed */
	IWCM_NOTE_QUESTION, /* value is an enum iwcm_abi_question, and fd is for the answer */
};

/* The part of an IWCM_EVENT_MONITOR that says what happened. */
struct iwcm_note {
	uint8_t kind;           /* enum iwcm_note_kind */
	uint8_t previous_state; /* enum iwcm_state */
	uint8_t raised;         /* enum iwcm_event_type */
	uint8_t reserved;
	uint32_t value;
};

/* What fault injection does: see iwcm_add_fault(). */
enum iwcm_fault_kind {
	IWCM_FAULT_NONE,
	/* To a connect. */
	IWCM_FAULT_REJECT,  /* with the private data; nothing is sent */
	IWCM_FAULT_DELAY,   /* start after_ms late */
	IWCM_FAULT_SILENCE, /* time out; nothing is sent */
	IWCM_FAULT_RESET,   /* after_ms after it is established */
	/* Inside the verbs device. */
	IWCM_FAULT_COMPLETION, /* a request fails with the status */
	IWCM_FAULT_SLOW,       /* each request leaves after_ms late */
	IWCM_FAULT_STALL,      /* data stops after_ms into a connection, which stays */
	IWCM_FAULT_CALL,       /* the call fails with the error */
	IWCM_FAULT_PORT_DOWN,  /* after_ms from now, or from the opening of the device */
};

#endif
