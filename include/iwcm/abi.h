/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The messages between libiwcm and iwcmd. Programs should use <iwcm/iwcm.h> instead.
 *
 * A link is a SOCK_SEQPACKET connection to the daemon, in host byte order. It carries commands,
 * each a header and the body that its op names, and the replies to those that ask for one. The
 * first command is HELLO, whose reply brings a second socket, on which the events come.
 *
 * An id goes by a handle that is private to its link. The client picks even handles, so it need not
 * wait for an answer; the daemon picks odd ones for incoming connections. The daemon forgets an id
 * as soon as it is CLOSED.
 *
 * A daemon keeps nothing for its successor. A client that links again sends RESUME, takes its
 * leases again, and sends a RESTORE for each listener and established connection.
 */
#ifndef IWCM_ABI_H
#define IWCM_ABI_H

#include <iwcm/records.h>

#define IWCM_SYSTEM_SOCKET "/run/iwcm/iwcmd.sock"

enum {
	IWCM_ABI_MIN_VERSION = 1,
	IWCM_ABI_MAX_VERSION = 2,
	IWCM_ABI_PAGE_IDS = 64,
};

enum iwcm_abi_op {
	IWCM_ABI_HELLO,      /* iwcm_abi_versions; so is the reply, which brings the event socket */
	IWCM_ABI_LISTEN,     /* iwcm_abi_listen and a bound TCP socket */
	IWCM_ABI_CONNECT,    /* iwcm_abi_connect and a TCP socket */
	IWCM_ABI_ACCEPT,     /* iwcm_abi_params */
	IWCM_ABI_REJECT,     /* iwcm_abi_params */
	IWCM_ABI_NOTIFY,     /* iwcm_abi_notify; in version 1 no body, which means COMM_EST */
	IWCM_ABI_DISCONNECT, /* iwcm_abi_disconnect */
	IWCM_ABI_DESTROY,    /* no body */
	IWCM_ABI_QUERY,      /* no body; the reply is an iwcm_id_info */
	IWCM_ABI_DUMP, /* iwcm_abi_number: the ids above it; the reply is a page of iwcm_id_info */
	IWCM_ABI_SHOW, /* iwcm_abi_number; the reply is an iwcm_id_detail */
	IWCM_ABI_END,  /* iwcm_abi_end */
	IWCM_ABI_MONITOR,     /* no body */
	IWCM_ABI_STATS,       /* no body; the reply is an iwcm_stats */
	IWCM_ABI_ADD_FAULT,   /* iwcm_fault; so is the reply */
	IWCM_ABI_LIST_FAULTS, /* no body; the reply is the user's iwcm_fault */
	IWCM_ABI_CLEAR_FAULT, /* iwcm_abi_number */
	IWCM_ABI_LEASE, /* iwcm_abi_number: the first QP number, or 0 for any; so is the reply */
	IWCM_ABI_CONNECT_QP, /* iwcm_abi_connect_qp */
	IWCM_ABI_RESUME,     /* iwcm_abi_number: the highest odd handle so far */
	IWCM_ABI_RESTORE,    /* iwcm_abi_restore and, unless the role is BY_HAND, the TCP socket */
	IWCM_ABI_COUNT,      /* iwcm_abi_count: what the id, if any, has moved since it last said */
	IWCM_ABI_LIST_PATHS, /* iwcm_abi_number; the reply is that id's iwcm_path */
	IWCM_ABI_LIST_IDLE,  /* iwcm_abi_idle: have the id listed until its LISTEN, CONNECT or
	                        DESTROY */
	IWCM_ABI_DUMP_CLOSED, /* like DUMP, for the ids that have closed recently */
	IWCM_ABI_STATUS,      /* no body; the reply is an iwcm_status */
	IWCM_ABI_ENROL,       /* no body: the link is a device's, and takes those notes */
	IWCM_ABI_TALLY, /* iwcm_abi_number: a device's fault; the reply brings its iwcm_abi_tally */
	IWCM_ABI_ASK,   /* iwcm_abi_ask; the reply is an iwcm_abi_device */
};

enum iwcm_abi_header_flags {
	/* Without this there is no reply, and a connect that fails says so with an event. */
	IWCM_ABI_WANT_REPLY = 1 << 0,
	/* In HELLO, this asks the daemon to set in its reply those below that apply. */
	IWCM_ABI_WANT_FEATURES = 1 << 1,
	/*
	 * A new UDP socket may follow the TCP socket of a LISTEN, of a listener's RESTORE or of a
	 * CONNECT. The daemon speaks the port mapper's protocol on it.
	 */
	IWCM_ABI_HAS_PORTMAP = 1 << 2,
	IWCM_ABI_USE_MULTIPATH = 1 << 3, /* sockets that may leave the host are to be MPTCP's */
};

/* Starts every command and every reply. */
struct iwcm_abi_header {
	uint16_t op;    /* enum iwcm_abi_op */
	uint16_t flags; /* enum iwcm_abi_header_flags */
	int32_t status; /* of a reply: 0 or a negative errno */
	uint64_t handle;
};

/* What the sender speaks. Both ends go on with the highest version that they share. */
struct iwcm_abi_versions {
	uint32_t min;
	uint32_t max;
};

enum iwcm_abi_listen_flags {
	IWCM_ABI_REPORT_DROPS = 1 << 0,
	IWCM_ABI_QP_PORT = 1 << 1,
};

struct iwcm_abi_listen {
	uint32_t backlog;
	uint32_t flags; /* enum iwcm_abi_listen_flags */
};

/* The fields are those of struct iwcm_conn_param. */
struct iwcm_abi_params {
	uint32_t flags;
	uint32_t qp_num;
	uint32_t timeout_ms;
	uint16_t ird;
	uint16_t ord;
	uint16_t max_ird;
	uint16_t private_data_len;
	uint8_t rtr_set;
	uint8_t revision;
	uint16_t reserved0;
	uint32_t device;
	uint32_t reserved[3];
	uint8_t private_data[IWCM_MAX_PRIVATE_DATA];
};

struct iwcm_abi_connect {
	union iwcm_addr remote;
	struct iwcm_abi_params params;
};

struct iwcm_abi_idle {
	uint64_t netns;
	union iwcm_addr local;
	union iwcm_addr remote; /* AF_UNSPEC unless it is resolved */
};

struct iwcm_abi_connect_qp {
	uint32_t qp_num;
	uint32_t peer_qp_num;
	uint32_t flags; /* enum iwcm_conn_flags */
};

enum iwcm_abi_restore_flags {
	IWCM_ABI_WAS_DISCONNECTED = 1 << 0, /* its owner has had DISCONNECTED */
};

struct iwcm_abi_restore {
	struct iwcm_id_info info; /* from its last event, with age_ns brought up to date */
	struct iwcm_abi_listen listen;
	uint64_t cookie; /* the socket's SO_COOKIE, to check that it is the right one */
	uint32_t flags;  /* enum iwcm_abi_restore_flags */
	uint32_t reserved;
};

struct iwcm_abi_disconnect {
	uint8_t mode;   /* enum iwcm_close_mode */
	uint8_t reason; /* enum iwcm_reason */
	uint16_t terminate;
};

struct iwcm_abi_notify {
	uint32_t event; /* enum iwcm_notify_event */
};

struct iwcm_abi_number {
	uint64_t number;
};

struct iwcm_abi_end {
	uint64_t number;
	uint32_t mode; /* enum iwcm_close_mode */
	uint32_t reserved;
};

struct iwcm_abi_count {
	uint64_t number; /* of the id, for when it has been destroyed; or 0 */
	struct iwcm_traffic traffic;
};

/* A fault's count, in a sealed memfd. Devices share it, so that they need not wait for the daemon.
 */
struct iwcm_abi_tally {
	uint64_t hits;  /* change it atomically, and never beyond the limit */
	uint64_t limit; /* 0: none */
};

enum iwcm_abi_question {
	IWCM_ABI_ASK_NOTHING, /* only the user's own devices; an answer shows that faults are in
	                         force */
	IWCM_ABI_ASK_OBJECTS,
};

/* For the next device after a link's number. ENOENT if there is none. */
struct iwcm_abi_ask {
	uint64_t after;
	uint32_t pid;      /* 0: any */
	uint32_t question; /* enum iwcm_abi_question */
};

/* A stream socket comes along, on which it answers, unless it has yet to read an earlier one. */
struct iwcm_abi_device {
	uint64_t number;
	uint32_t pid;
	uint32_t uid;
	char comm[IWCM_COMM_LEN];
};

enum iwcm_abi_event_flags {
	/* The socket comes with the event, and then the memory, if the agreement has any. */
	IWCM_ABI_EVENT_HAS_SOCKET = 1 << 0,
};

struct iwcm_abi_event {
	uint64_t handle; /* 0 for a monitor, and for a peer dropped before its Request */
	uint64_t listen_handle;
	uint16_t type;  /* enum iwcm_event_type */
	uint16_t flags; /* enum iwcm_abi_event_flags */
	uint16_t peer_ird;
	uint16_t peer_ord;
	uint16_t private_data_limit; /* of the answer to a CONNECT_REQUEST */
	uint16_t private_data_len;
	uint32_t reserved;
	struct iwcm_note note;
	struct iwcm_id_info info;
	uint8_t private_data[IWCM_MAX_PRIVATE_DATA];
};

#endif
