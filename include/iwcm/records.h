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

struct iwcm_id_detail {
	struct iwcm_id_info info;
	struct iwcm_tcp_stats tcp; /* now, or when the socket was closed */
	struct iwcm_history history;
	struct iwcm_tls_info tls;
	uint64_t reserved[8];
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

/* What devices have moved, by any carrier. The bytes include their messages' headers. */
struct iwcm_traffic {
	uint64_t bytes_sent;
	uint64_t bytes_received;
	uint64_t dropped; /* messages of UC and UD QPs */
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
	uint64_t reserved[3];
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

/* A rule that makes one user's own connects go wrong. */
struct iwcm_fault {
	uint64_t number; /* the daemon sets this, hits and uid */
	uint64_t hits;
	uint32_t uid;
	uint32_t remaining; /* 0: every connect, until it is cleared */
	uint32_t after_ms;
	uint16_t port; /* the peer's; 0: any */
	uint16_t private_data_len;
	uint8_t kind; /* enum iwcm_fault_kind */
	uint8_t reserved[31];
	uint8_t private_data[IWCM_MAX_PRIVATE_DATA];
};

#endif
