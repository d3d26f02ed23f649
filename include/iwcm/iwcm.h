/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libiwcm: has iwcmd set up iWARP connections, and takes over their sockets.
 *
 * The calls follow rdma_cm. Unless noted they return 0, or -1 with errno set, and keep no pointer
 * to their arguments. Any thread may make any call at any time, except iwcm_close(). An id is a
 * number that its channel never reuses, so a stale one is harmless: it gives ENOENT. Events need no
 * acknowledgement.
 *
 * Past one of the daemon's limits for a user, iwcm_open(), iwcm_listen(), iwcm_lease_qp_numbers()
 * and iwcm_monitor() fail with EDQUOT. A connect or accept ends in CONNECT_ERROR, whose reason
 * names the limit.
 *
 * A channel outlives its daemon. iwcm_get_event(), and any call that needs a daemon, links to the
 * next one and hands it the listeners, leases and established connections, provided that the
 * program still has their sockets open. Until then such calls give ENOTCONN, but connections can
 * still be closed. Handshakes and TLS connections end, with IWCM_REASON_DAEMON_LOST.
 */
#ifndef IWCM_IWCM_H
#define IWCM_IWCM_H

#include <iwcm/types.h>
#include <stddef.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct iwcm_channel;
typedef uint64_t iwcm_id; /* never 0 */

enum iwcm_open_flags {
	/* If no socket is named and no daemon answers, start the user's own. */
	IWCM_OPEN_START_DAEMON = 1 << 0,
	/* Deliver IWCM_EVENT_PATH_MIG, which changes nothing about its id. */
	IWCM_OPEN_PATH_EVENTS = 1 << 1,
};

enum iwcm_option {
	IWCM_OPTION_TOS,          /* the IP type of service or traffic class */
	IWCM_OPTION_V6ONLY,       /* 1: an IPv6 listener takes no IPv4 peers */
	IWCM_OPTION_REUSEADDR,    /* 1: share the port with other ids that set this */
	IWCM_OPTION_LATE_PORT,    /* 1: binding to port 0 leaves the choice to iwcm_connect() */
	IWCM_OPTION_REPORT_DROPS, /* 1: a listener reports peers that send no valid Request */
	IWCM_OPTION_QP_PORT,      /* 1: for the device, whose listener is for by-hand QPs */
};

/* Zero it, then set what you need. */
struct iwcm_conn_param {
	const void *private_data;
	size_t private_data_len;
	uint32_t flags;      /* enum iwcm_conn_flags */
	uint32_t qp_num;     /* if not 0, claimed with device until the id has ended */
	uint32_t timeout_ms; /* for a whole connect; 0 leaves it to the daemon */
	uint16_t ird;        /* Reads that the peer may have outstanding */
	uint16_t ord;        /* Reads that we want to have outstanding */
	uint16_t max_ird;    /* ird may be raised this far to suit the peer */
	uint8_t rtr_set;     /* enum iwcm_rtr: the types that the caller can send and receive */
	uint8_t revision;    /* of a Request; 0 leaves it to the daemon */
	uint32_t device;     /* any number that tells the caller's devices apart */
	uint8_t reserved[16];
};

struct iwcm_event {
	enum iwcm_event_type type;
	int status;              /* 0 or a negative errno */
	enum iwcm_reason reason; /* info.cause has the details */
	int fd;            /* the connection's socket, non-blocking and yours to close; or -1 */
	iwcm_id id;        /* 0 in a report under IWCM_OPTION_REPORT_DROPS */
	iwcm_id listen_id; /* of a CONNECT_REQUEST or such a report; else 0 */
	void *context;     /* a new id starts with its listener's */
	struct iwcm_id_info info;
	struct iwcm_note note; /* of an IWCM_EVENT_MONITOR, whose id is 0 */
	uint16_t peer_ird;     /* from the peer's start-up frame, or IWCM_DEPTH_UNSTATED */
	uint16_t peer_ord;
	uint16_t private_data_len;
	uint8_t private_data[IWCM_MAX_PRIVATE_DATA];
	uint16_t reserved0;
	int memory_fd; /* with fd, if info.agreement.memory says so, and yours to close; else -1 */
	uint8_t reserved[28];
};

/*
 * Links to the daemon at socket_path. With NULL: at $IWCM_SOCKET if set, else the system's, else
 * the user's own. flags is a set of enum iwcm_open_flags. Returns NULL with errno set on failure:
 * ENOENT or ECONNREFUSED if no daemon is there, EPROTONOSUPPORT if it shares no ABI version with
 * us.
 */
struct iwcm_channel *iwcm_open(const char *socket_path, unsigned int flags);

/* Why this thread's last iwcm_open() failed, in words that name the socket or both ABI versions. */
const char *iwcm_open_error(void);

/* Destroys the channel and its ids. In a forked child it leaves the parent's ids alone. */
void iwcm_close(struct iwcm_channel *channel);

/* A descriptor that polls readable when iwcm_get_event() may have something. Only poll it. */
int iwcm_fd(const struct iwcm_channel *channel);

/*
 * Takes the next event, waiting up to timeout_ms, or for ever if that is negative. Fails with
 * EAGAIN if none came, or EINTR; with ENOTCONN if the daemon is lost and the channel has nothing
 * that it would hand to the next.
 */
int iwcm_get_event(struct iwcm_channel *channel, struct iwcm_event *event, int timeout_ms);

int iwcm_create_id(struct iwcm_channel *channel, iwcm_id *id, void *context);
int iwcm_set_context(struct iwcm_channel *channel, iwcm_id id, void *context);

/*
 * Every id needs this in the end, those from a CONNECT_REQUEST too. It rejects an unanswered
 * request and closes a connection; what was sent still arrives. No event for the id follows.
 */
int iwcm_destroy_id(struct iwcm_channel *channel, iwcm_id id);

/* Set options before iwcm_bind(). Only TOS can change after it, until the id connects. */
int iwcm_set_option(struct iwcm_channel *channel, iwcm_id id, enum iwcm_option option, int value);

/* Gives a new id its IPv4 or IPv6 address. *bound, unless NULL, gets it with the port. */
int iwcm_bind(struct iwcm_channel *channel, iwcm_id id, const struct sockaddr *address,
              union iwcm_addr *bound);

/*
 * Listens on a bound id. Each peer brings a CONNECT_REQUEST with a new id. While backlog of them
 * are unanswered, further ones wait. 0 or less means the most, 1024. Fails with EACCES if the
 * port is kept for TLS, and the user may not use that.
 */
int iwcm_listen(struct iwcm_channel *channel, iwcm_id id, int backlog);

/*
 * Connects a new or bound id; param may be NULL. Exactly one of ESTABLISHED (with the socket),
 * REJECTED, UNREACHABLE and CONNECT_ERROR follows. If an RTR was agreed, the caller sends it first.
 * Fails with EADDRINUSE, as does iwcm_accept(), if another id of this channel has the QP: from its
 * connect or accept until it fails, is destroyed, or has its TIMEWAIT_EXIT.
 */
int iwcm_connect(struct iwcm_channel *channel, iwcm_id id, const struct sockaddr *address,
                 const struct iwcm_conn_param *param);

/*
 * Accepts a request; param may be NULL. ESTABLISHED with the socket follows, or CONNECT_ERROR. If
 * an RTR from param->rtr_set was agreed, HANDOFF brings the socket, and ESTABLISHED waits for
 * iwcm_notify(). Fails with EMSGSIZE, and leaves the request pending, if the private data does not
 * fit the Reply; with ECONNRESET if the peer or the daemon has gone.
 */
int iwcm_accept(struct iwcm_channel *channel, iwcm_id id, const struct iwcm_conn_param *param);

/* Rejects a request. No event follows. Fails like iwcm_accept(). */
int iwcm_reject(struct iwcm_channel *channel, iwcm_id id, const void *private_data, size_t len);

/*
 * Leases IWCM_QP_LEASE_LEN QP numbers that no other client of the daemon has, until the channel is
 * closed. They start at *first, or if that is 0 the daemon chooses and sets it. Fails with
 * EADDRINUSE if the ones asked for are taken, or ENOSPC if all are.
 */
int iwcm_lease_qp_numbers(struct iwcm_channel *channel, uint32_t *first);

/*
 * Connects a new id "by hand": to the id of the same user, on the same daemon, that names these two
 * numbers the other way round. qp_num must be from one of the channel's leases. The id waits for as
 * long as it takes; then ESTABLISHED brings a UNIX stream socket. Or CONNECT_ERROR comes. The
 * daemon does not watch that socket, so DISCONNECTED only follows a disconnect of this id. Of flags
 * only IWCM_CONN_SHARED_MEMORY and IWCM_CONN_NATIVE count. With the latter a QP may name itself:
 * ESTABLISHED then comes at once, with no memory and a socket whose other end is closed.
 */
int iwcm_connect_qp(struct iwcm_channel *channel, iwcm_id id, uint32_t qp_num, uint32_t peer_qp_num,
                    uint32_t flags);

/*
 * Tells the daemon what the data path saw. COMM_EST on an established id gives EISCONN. PATH_MIG
 * needs an established id, and a daemon of ABI version 2. On a multipath connection it has the
 * daemon look at the paths now. Anything else gives EINVAL.
 */
int iwcm_notify(struct iwcm_channel *channel, iwcm_id id, enum iwcm_notify_event event);

/* The same for the id that has claimed this QP. */
int iwcm_notify_qp(struct iwcm_channel *channel, uint32_t device, uint32_t qp_num,
                   enum iwcm_notify_event event);

/*
 * Sends our FIN, behind all that was written. Each end gets one DISCONNECTED, when the other's FIN
 * arrives or the connection breaks; what that end sent can still be read. Answer a DISCONNECTED
 * with this call too. TIMEWAIT_EXIT is the last event.
 */
int iwcm_disconnect(struct iwcm_channel *channel, iwcm_id id);

/* The same for a data path, which says how and why. cause may be NULL; its status is not used. */
int iwcm_disconnect_ex(struct iwcm_channel *channel, iwcm_id id, enum iwcm_close_mode mode,
                       const struct iwcm_cause *cause);

/* The daemon's record of an id. ENOENT before its listen or connect, and once it is CLOSED. */
int iwcm_query_id(struct iwcm_channel *channel, iwcm_id id, struct iwcm_id_info *info);

/* Constant strings, such as "MPAREQ_SENT", "REJECTED", "reply_timeout", and the reason in words. */
const char *iwcm_state_name(enum iwcm_state state);
const char *iwcm_event_name(enum iwcm_event_type type);
const char *iwcm_reason_name(enum iwcm_reason reason);
const char *iwcm_reason_text(enum iwcm_reason reason);

#ifdef __cplusplus
}
#endif

#endif
