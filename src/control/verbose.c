/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/verbose.h"

#include <arpa/inet.h>
#include <errno.h>
#include <iwcm/iwcm.h>
#include <string.h>

#include "common/addr.h"
#include "common/cause.h"

struct gid_text {
	char text[sizeof(" at GID ") + INET6_ADDRSTRLEN];
};

void verbose_failure(struct subject subject, const union iwcm_addr *peer,
                     const struct iwcm_cause *cause)
{
	say(subject, "connection with %s: %s", addr_format(peer).text, cause_format(cause).text);
}

void verbose_failed_lookup(struct subject subject, const union iwcm_addr *peer,
                           const struct iwcm_cause *cause, enum iwcm_portmap portmap)
{
	say(subject, "connection with %s: %s; %s", addr_format(peer).text, cause_format(cause).text,
	    portmap_text(portmap));
}

void verbose_no_route(const union iwcm_addr *peer, int error)
{
	say(NO_SUBJECT, "cannot resolve %s: %s%s", addr_format(peer).text, strerror(error),
	    error == ENETUNREACH ? "; there is no route, as when our own interface is down" : "");
}

void verbose_dropped_peer(const struct iwcm_id_info *info)
{
	say((struct subject){ .id_number = info->number }, "%s came to %s, and was dropped: %s",
	    addr_format(&info->remote).text, addr_format(&info->local).text,
	    cause_format(&info->cause).text);
}

void verbose_listen_refused(const union iwcm_addr *local, int error)
{
	if (error == EADDRINUSE)
		verbose_port_taken(local);
	else if (error == EACCES)
		say(NO_SUBJECT, "cannot listen on %s: %s", addr_format(local).text,
		    cause_format(&(struct iwcm_cause){ .status = -error,
		                                       .reason = IWCM_REASON_TLS_NOT_ALLOWED })
		            .text);
	else
		verbose_limit("cannot listen", error, IWCM_REASON_TOO_MANY_IDS);
}

void verbose_listener_gone(const union iwcm_addr *local, const struct iwcm_cause *cause)
{
	say(NO_SUBJECT, "no longer listening on %s: %s", addr_format(local).text,
	    cause_format(cause).text);
}

void verbose_port_taken(const union iwcm_addr *local)
{
	say(NO_SUBJECT,
	    "%s is in use. Unless that is by another rdma_cm id: here an rdma_cm port is a TCP "
	    "port, so unlike on a RoCE card, TCP and rdma_cm cannot both listen on one",
	    addr_format(local).text);
}

void verbose_no_daemon(void)
{
	say(NO_SUBJECT, "%s", iwcm_open_error());
}

void verbose_unsupported(const char *feature)
{
	say(NO_SUBJECT, "the device has no %s", feature);
}

void verbose_bad_address(const char *why)
{
	say(NO_SUBJECT, "bad address for a QP or an address handle: %s", why);
}

void verbose_limit(const char *what, int error, enum iwcm_reason limit)
{
	if (error == EDQUOT)
		say(NO_SUBJECT, "%s: %s", what, cause_format_errno(error, limit).text);
}

static struct gid_text format_gid(const struct in6_addr *gid)
{
	struct gid_text out = { "" };

	if (gid) {
		strcpy(out.text, " at GID ");
		inet_ntop(AF_INET6, gid, strchr(out.text, '\0'), INET6_ADDRSTRLEN);
	}
	return out;
}

/* The daemon's words are about ports and hosts, which these programs have never named. */
static const char *hint_for(const struct iwcm_cause *cause)
{
	switch (cause->reason) {
	case IWCM_REASON_NO_LISTENER:
		return "; the QP number or the GID is wrong, or that QP is gone, is not in RTR, or "
		       "has the device of an earlier release";
	case IWCM_REASON_NO_ROUTE:
	case IWCM_REASON_TCP_TIMEOUT:
		return "; the GID is wrong, or a firewall closes the port that the QP number names";
	case IWCM_REASON_BAD_KEY:
		return "; the QP number or the GID is wrong";
	default:
		return "";
	}
}

void verbose_pair_failure(struct subject subject, uint32_t peer_qp_num, const struct in6_addr *gid,
                          const struct iwcm_cause *cause)
{
	say(subject, "connected by hand to QP %u%s: %s%s", peer_qp_num, format_gid(gid).text,
	    cause_format(cause).text, hint_for(cause));
}

void verbose_datagrams_dropped(uint32_t qp_num, uint32_t peer_qp_num, const struct in6_addr *gid,
                               const struct iwcm_cause *cause)
{
	say((struct subject){ .qp_num = qp_num }, "drops datagrams for QP %u%s: %s%s", peer_qp_num,
	    format_gid(gid).text, cause_format(cause).text, hint_for(cause));
}

void verbose_refusal(const struct introduction *theirs, const union iwcm_addr *peer,
                     enum iwcm_reason reason)
{
	const struct in6_addr gid = addr_as_v6(peer);

	say(NO_SUBJECT, "refused QP %u%s, which names QP %u and PSN %u: %s", theirs->qp_num,
	    format_gid(&gid).text, theirs->peer_qp_num, theirs->send_psn,
	    cause_format(&(struct iwcm_cause){ .reason = (uint8_t)reason }).text);
}
