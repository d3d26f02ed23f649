/* SPDX-License-Identifier: BSD-2-Clause */
/* The names of states, events and reasons, which are also values in iwcmctl's JSON. */
#include <assert.h>
#include <iwcm/iwcm.h>
#include <iwcm/records.h>

#include "common/cause.h"
#include "common/util.h"

static_assert(REASON_COUNT <= (int)IWCM_REASON_SLOTS, "struct iwcm_stats counts every reason");

static const char *const states[] = {
	[IWCM_STATE_INITED] = "INITED",
	[IWCM_STATE_LISTENING] = "LISTENING",
	[IWCM_STATE_SYN_SENT] = "SYN_SENT",
	[IWCM_STATE_ESTABLISHED] = "ESTABLISHED",
	[IWCM_STATE_MPAREQ_SENT] = "MPAREQ_SENT",
	[IWCM_STATE_MPAREQ_RCVD] = "MPAREQ_RCVD",
	[IWCM_STATE_MPAREJ_RCVD] = "MPAREJ_RCVD",
	[IWCM_STATE_ACCEPTING] = "ACCEPTING",
	[IWCM_STATE_TSA] = "TSA",
	[IWCM_STATE_FIN_WAIT1] = "FIN_WAIT1",
	[IWCM_STATE_FIN_WAIT2] = "FIN_WAIT2",
	[IWCM_STATE_CLOSE_WAIT] = "CLOSE_WAIT",
	[IWCM_STATE_LAST_ACK] = "LAST_ACK",
	[IWCM_STATE_CLOSING] = "CLOSING",
	[IWCM_STATE_TIME_WAIT] = "TIME_WAIT",
	[IWCM_STATE_LISTENER_DESTROYED] = "LISTENER_DESTROYED",
	[IWCM_STATE_CLOSED] = "CLOSED",
};

static const char *const events[] = {
	[IWCM_EVENT_NONE] = "NONE",
	[IWCM_EVENT_CONNECT_REQUEST] = "CONNECT_REQUEST",
	[IWCM_EVENT_HANDOFF] = "HANDOFF",
	[IWCM_EVENT_ESTABLISHED] = "ESTABLISHED",
	[IWCM_EVENT_REJECTED] = "REJECTED",
	[IWCM_EVENT_UNREACHABLE] = "UNREACHABLE",
	[IWCM_EVENT_CONNECT_ERROR] = "CONNECT_ERROR",
	[IWCM_EVENT_DISCONNECTED] = "DISCONNECTED",
	[IWCM_EVENT_TIMEWAIT_EXIT] = "TIMEWAIT_EXIT",
	[IWCM_EVENT_MONITOR] = "MONITOR",
	[IWCM_EVENT_PATH_MIG] = "PATH_MIG",
};

static const struct {
	const char *name;
	const char *text;
} reasons[REASON_COUNT] = {
#define REASON(suffix, name, text) [IWCM_REASON_##suffix] = { name, text }
	REASON(NONE, "none", "nothing has gone wrong"),
	REASON(LOCAL_CLOSE, "local_close", "this end closed the connection"),
	REASON(PEER_CLOSED, "peer_closed", "the peer closed the connection"),
	REASON(REJECTED, "rejected", "the request was rejected"),
	REASON(NO_LISTENER, "no_listener", "nobody listens on that port"),
	REASON(NO_ROUTE, "no_route", "the host cannot be reached"),
	REASON(RESET, "reset", "the peer reset the connection"),
	REASON(TCP_TIMEOUT, "tcp_timeout", "the host does not answer TCP"),
	REASON(REQUEST_TIMEOUT, "request_timeout", "no MPA Request came in time"),
	REASON(REPLY_TIMEOUT, "reply_timeout", "no MPA Reply came in time"),
	REASON(ANSWER_TIMEOUT, "answer_timeout", "the request was neither accepted nor rejected"),
	REASON(RTR_TIMEOUT, "rtr_timeout", "no ready-to-receive message came in time"),
	REASON(CLOSE_TIMEOUT, "close_timeout", "the close did not finish in time"),
	REASON(BAD_KEY, "bad_key", "the peer does not speak MPA"),
	REASON(BAD_REVISION, "bad_revision", "the peer's MPA revision is unusable"),
	REASON(BAD_LENGTH, "bad_length", "the peer's private data length is impossible"),
	REASON(EARLY_DATA, "early_data", "the peer sent data before our Reply"),
	REASON(TRUNCATED, "truncated", "the peer closed in the middle of a frame or message"),
	REASON(NO_MATCHING_RTR, "no_matching_rtr", "the ends share no ready-to-receive type"),
	REASON(INSUFFICIENT_IRD, "insufficient_ird", "the responder wants too many Reads at once"),
	REASON(PRIVATE_DATA_TOO_LONG, "private_data_too_long",
	       "the private data is over the limit (508 bytes with MPA revision 2, 255 for verbs)"),
	REASON(TERMINATE_SENT, "terminate_sent", "a Terminate was sent"),
	REASON(TERMINATE_RECEIVED, "terminate_received", "a Terminate was received"),
	REASON(LISTENER_DESTROYED, "listener_destroyed", "the listener was destroyed"),
	REASON(ID_DESTROYED, "id_destroyed", "the id was destroyed"),
	REASON(OWNER_DIED, "owner_died", "the owner exited or closed its channel"),
	REASON(ABORTED, "aborted", "the connection was reset on request"),
	REASON(SYSTEM_ERROR, "system_error", "a system call failed"),
	REASON(DAEMON_LOST, "daemon_lost", "the daemon has gone"),
	REASON(NO_PEER_QP, "no_peer_qp",
	       "the peer QP has failed, or did not reach RTR and name this one in time"),
	REASON(OPERATOR, "operator", "it was ended from outside its program"),
	REASON(TLS_NOT_ALLOWED, "tls_not_allowed",
	       "this needs TLS, and the user is not in tls.users"),
	REASON(TLS_PLAIN_PEER, "tls_plain_peer", "this needs TLS, and the peer does not speak it"),
	REASON(TLS_WRONG_AUTHORITY, "tls_wrong_authority",
	       "the certificate is from an unknown authority"),
	REASON(TLS_WRONG_NAME, "tls_wrong_name", "the certificate is for another name or address"),
	REASON(TLS_EXPIRED, "tls_expired", "the certificate has expired, or is not valid yet"),
	REASON(TLS_BAD_CERTIFICATE, "tls_bad_certificate",
	       "the certificate is missing, or was refused for its name or otherwise"),
	REASON(TLS_TIMEOUT, "tls_timeout", "the TLS handshake did not finish in time"),
	REASON(TLS_FAILED, "tls_failed", "TLS failed"),
	REASON(TOO_MANY_LINKS, "too_many_links",
	       "the user has reached the daemon's limits.links, or all users its "
	       "limits.total_links"),
	REASON(TOO_MANY_IDS, "too_many_ids",
	       "the user has reached the daemon's limits.ids, or all users its limits.total_ids"),
	REASON(TOO_MANY_UNREAD, "too_many_unread",
	       "the user's programs leave more events unread than the daemon's limits.unread"),
	REASON(TOO_MANY_LEASES, "too_many_leases",
	       "the user has as many QP numbers as the daemon's limits.leases allows"),
	REASON(TOO_MANY_MONITORS, "too_many_monitors",
	       "the user has reached the daemon's limits.monitors"),
	REASON(TOO_MANY_HALF_OPEN, "too_many_half_open",
	       "no MPA Request had come when newer ones needed the room, as under "
	       "limits.half_open"),
	REASON(PEER_RELEASE, "peer_release",
	       "the peer QP's device is of another release of iwcm, and the two cannot be "
	       "connected by hand"),
	REASON(PEER_NOT_READY, "peer_not_ready",
	       "the peer QP posted no receive for a Send within rnr_retry and data.receive_wait"),
	REASON(WRONG_GID, "wrong_gid",
	       "a GID is wrong: one QP's dgid is not the GID at the other's sgid_index"),
	REASON(WRONG_QP_NUMBER, "wrong_qp_number",
	       "a QP number is wrong: the QP that was named does not exist, or has another "
	       "dest_qp_num"),
	REASON(WRONG_PSN, "wrong_psn",
	       "a PSN is wrong: the sender's sq_psn is not the receiver's rq_psn"),
	REASON(WRONG_QP_TYPE, "wrong_qp_type", "the two QPs, or their port spaces, differ in type"),
	REASON(OTHER_USER, "other_user",
	       "the peer QP is on this host, and could not be shown to be the same user's"),
	REASON(OUT_OF_REACH, "out_of_reach",
	       "the QPs are on two hosts, and one of those has device.reach = host"),
	REASON(OTHER_PERSONALITY, "other_personality",
	       "one end presents itself as RoCE and the other as iWARP; give both the same --as"),
	REASON(CROSSED, "crossed", "both QPs dialled at once, and the other's connection is used"),
	REASON(PORTMAP_REJECTED, "portmap_rejected",
	       "nobody listens on that port, and the host's port mapper has no other for it"),
	REASON(LINK_DOWN, "link_down", "our own network link went down"),
	REASON(TLS_REVOKED, "tls_revoked", "the certificate has been revoked"),
	REASON(TLS_WRONG_PURPOSE, "tls_wrong_purpose",
	       "the certificate is not for this use: its extended key usage needs both serverAuth "
	       "and clientAuth"),
	REASON(TLS_UNEXPECTED, "tls_unexpected",
	       "the peer speaks TLS, and this end does not on that port; see tls.ports"),
	REASON(TLS_BAD_CRL, "tls_bad_crl",
	       "our tls.crl has no current revocation list from the peer's authority"),
#undef REASON
};

const char *iwcm_state_name(enum iwcm_state state)
{
	return (size_t)state < ARRAY_LEN(states) ? states[state] : "UNKNOWN";
}

const char *iwcm_event_name(enum iwcm_event_type type)
{
	return (size_t)type < ARRAY_LEN(events) ? events[type] : "UNKNOWN";
}

const char *iwcm_reason_name(enum iwcm_reason reason)
{
	return (size_t)reason < ARRAY_LEN(reasons) ? reasons[reason].name : "unknown";
}

const char *iwcm_reason_text(enum iwcm_reason reason)
{
	return (size_t)reason < ARRAY_LEN(reasons) ? reasons[reason].text : "an unknown reason";
}
