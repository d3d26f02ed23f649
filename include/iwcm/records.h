/* SPDX-License-Identifier: BSD-2-Clause */
/* What <iwcm/inspect.h> exchanges with the daemon. The rules of <iwcm/types.h> hold here too. */
#ifndef IWCM_RECORDS_H
#define IWCM_RECORDS_H

#include <iwcm/types.h>

enum {
	IWCM_MAX_TRANSITIONS = 16,
	IWCM_STATE_SLOTS = 32,
	IWCM_REASON_SLOTS = 64,
	IWCM_SETUP_BUCKETS = 16,
	IWCM_TLS_NAME_LEN = 256,
	IWCM_TLS_TEXT_LEN = 64,
	IWCM_MAX_PATHS = 8,
	IWCM_MAX_FAULTS = 32, /* for each user */
	IWCM_CLOSED_IDS_KEPT = 1024,
	IWCM_VERSION_LEN = 32,
	IWCM_PATH_LEN = 256,
};

/* The kernel's counters. All zero for an id that never had a TCP connection. */
struct iwcm_tcp_stats {
	uint64_t bytes_sent;
	uint64_t bytes_received;
	uint32_t rtt_us;
	uint32_t mss;
	uint32_t path_mtu;
	uint32_t retransmits;
};

enum iwcm_path_state {
	IWCM_PATH_WORKING,
	IWCM_PATH_FAILING, /* it does not answer, and no other has been heard since */
	IWCM_PATH_LOST,    /* and the connection has gone on without it */
};

/* One subflow of an MPTCP connection. */
struct iwcm_path {
	union iwcm_addr local;
	union iwcm_addr remote;
	struct iwcm_tcp_stats tcp;
	uint8_t state; /* enum iwcm_path_state */
	uint8_t reserved[15];
};

/* The states that an id has entered, oldest first. */
struct iwcm_history {
	uint64_t at_ns[IWCM_MAX_TRANSITIONS]; /* since the id was made */
	uint8_t states[IWCM_MAX_TRANSITIONS]; /* enum iwcm_state */
	uint32_t count;
	uint32_t dropped; /* older ones that did not fit */
};

/* Each is terminated, cut short if need be, and empty until known. The peer chose the first two. */
struct iwcm_tls_info {
	char subject[IWCM_TLS_NAME_LEN]; /* of the peer's certificate, even one that was refused */
	char names[IWCM_TLS_NAME_LEN];   /* its DNS names and addresses */
	char cipher[IWCM_TLS_TEXT_LEN];  /* once the peer is verified */
	char error[IWCM_TLS_TEXT_LEN];
};

/* What devices have moved, by any carrier. The bytes include their messages' headers. */
struct iwcm_traffic {
	uint64_t bytes_sent;
	uint64_t bytes_received;
	uint64_t dropped;  /* messages of UC and UD QPs */
	uint64_t requests; /* of send queues, that have succeeded */
	uint64_t receives; /* that have succeeded */
};

struct iwcm_id_detail {
	struct iwcm_id_info info;
	struct iwcm_tcp_stats tcp; /* now, or when the socket was closed */
	struct iwcm_history history;
	struct iwcm_tls_info tls;
	struct iwcm_traffic traffic; /* as its device has last reported it */
	uint64_t reserved[3];
};

/* How a connect or an incoming request turned out. */
enum iwcm_outcome {
	IWCM_OUTCOME_ESTABLISHED,
	IWCM_OUTCOME_REJECTED, /* by an MPA Reject */
	IWCM_OUTCOME_REFUSED,  /* nobody listens */
	IWCM_OUTCOME_TIMED_OUT,
	IWCM_OUTCOME_FAILED,
	IWCM_OUTCOME_COUNT,
};

/* For the whole daemon, since it started. */
struct iwcm_stats {
	uint64_t uptime_ns;
	uint64_t links; /* now: clients' connections to the daemon */
	uint64_t path_migrations;
	uint64_t ids[IWCM_STATE_SLOTS]; /* now, by state */
	uint64_t active[IWCM_OUTCOME_COUNT];
	uint64_t passive[IWCM_OUTCOME_COUNT];
	uint64_t reasons[IWCM_REASON_SLOTS]; /* why ids were closed, or commands refused */
	/* A histogram of the time from connect until established. It is not cumulative. */
	uint64_t setup_limit_ns[IWCM_SETUP_BUCKETS]; /* the last is UINT64_MAX */
	uint64_t setup_count[IWCM_SETUP_BUCKETS];
	uint64_t setup_sum_ns;
	/* Ends of connections that are counted here in place of active and passive. */
	uint64_t by_hand[IWCM_OUTCOME_COUNT];   /* RC and UC */
	uint64_t datagrams[IWCM_OUTCOME_COUNT]; /* UD */
	struct iwcm_traffic traffic;
	uint64_t reserved[1];
};

/* Which daemon it is. Each text is terminated, and cut short if need be. */
struct iwcm_status {
	uint32_t pid; /* in its own namespace */
	uint32_t uid;
	char version[IWCM_VERSION_LEN];
	char socket[IWCM_PATH_LEN];
	char settings[IWCM_PATH_LEN]; /* the file that it has read; or empty */
	uint64_t reserved[8];
};

/* The requests that IWCM_FAULT_COMPLETION picks from. */
enum iwcm_fault_opcode {
	IWCM_OPCODE_ANY, /* of the send queue */
	IWCM_OPCODE_SEND,
	IWCM_OPCODE_WRITE,
	IWCM_OPCODE_READ,
	IWCM_OPCODE_ATOMIC,
	IWCM_OPCODE_RECV,
};

/* The calls that IWCM_FAULT_CALL can make fail. Each stands for its extended forms too. */
enum iwcm_call {
	IWCM_CALL_NONE,
	/* Of libibverbs. */
	IWCM_CALL_OPEN_DEVICE,
	IWCM_CALL_QUERY_DEVICE,
	IWCM_CALL_QUERY_PORT,
	IWCM_CALL_ALLOC_PD,
	IWCM_CALL_REG_MR,
	IWCM_CALL_DEREG_MR,
	IWCM_CALL_ALLOC_MW,
	IWCM_CALL_CREATE_COMP_CHANNEL,
	IWCM_CALL_CREATE_CQ,
	IWCM_CALL_DESTROY_CQ,
	IWCM_CALL_CREATE_SRQ,
	IWCM_CALL_CREATE_AH,
	IWCM_CALL_CREATE_QP,
	IWCM_CALL_MODIFY_QP,
	IWCM_CALL_DESTROY_QP,
	IWCM_CALL_POST_SEND,
	IWCM_CALL_POST_RECV,
	IWCM_CALL_POST_SRQ_RECV,
	IWCM_CALL_POLL_CQ,
	IWCM_CALL_REQ_NOTIFY_CQ,
	/* Of librdmacm. */
	IWCM_CALL_BIND_ADDR,
	IWCM_CALL_RESOLVE_ADDR,
	IWCM_CALL_RESOLVE_ROUTE,
	IWCM_CALL_LISTEN,
	IWCM_CALL_CONNECT,
	IWCM_CALL_ACCEPT,
	IWCM_CALL_COUNT,
};

/* A rule that makes one user's own connects, requests or calls go wrong. */
struct iwcm_fault {
	uint64_t number; /* the daemon sets this, hits and uid */
	uint64_t hits;
	uint32_t uid;
	uint32_t remaining; /* 0: every time, until it is cleared */
	uint32_t after_ms;
	uint16_t port; /* the listener's; 0: any */
	uint16_t private_data_len;
	uint8_t kind;   /* enum iwcm_fault_kind */
	uint8_t status; /* enum ibv_wc_status */
	uint8_t opcode; /* enum iwcm_fault_opcode */
	uint8_t call;   /* enum iwcm_call */
	uint32_t skip;  /* so many that match are spared first: on each QP, or of calls in each
	                   process */
	uint32_t min_size;
	uint32_t placed; /* the bytes that take effect before a request fails; UINT32_MAX for all */
	uint32_t for_ms; /* that the port stays down; 0: until it is cleared */
	int32_t error;   /* a positive errno */
	uint8_t reserved[8];
	uint8_t private_data[IWCM_MAX_PRIVATE_DATA];
};

#endif
