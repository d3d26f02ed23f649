/* SPDX-License-Identifier: BSD-2-Clause */
/* What iwcmctl run -v says of connections. Without it these do nothing. */
#ifndef CONTROL_VERBOSE_H
#define CONTROL_VERBOSE_H

#include "common/introduction.h"
#include "tap/say.h"

/* gid may be NULL. */
void verbose_pair_failure(struct subject subject, uint32_t peer_qp_num, const struct in6_addr *gid,
                          const struct iwcm_cause *cause);
void verbose_datagrams_dropped(uint32_t qp_num, uint32_t peer_qp_num, const struct in6_addr *gid,
                               const struct iwcm_cause *cause);
void verbose_refusal(const struct introduction *theirs, const union iwcm_addr *peer,
                     enum iwcm_reason reason);
void verbose_failed_lookup(struct subject subject, const union iwcm_addr *peer,
                           const struct iwcm_cause *cause, enum iwcm_portmap portmap);
void verbose_no_route(const union iwcm_addr *peer, int error);
void verbose_dropped_peer(const struct iwcm_id_info *info);
void verbose_listen_refused(const union iwcm_addr *local, int error);
void verbose_failure(struct subject subject, const union iwcm_addr *peer,
                     const struct iwcm_cause *cause);
void verbose_listener_gone(const union iwcm_addr *local, const struct iwcm_cause *cause);
void verbose_port_taken(const union iwcm_addr *local);
void verbose_no_daemon(void);
void verbose_unsupported(const char *feature);
void verbose_bad_address(const char *why);

/* For a call to the daemon that has failed with error, if that stands for this limit. */
void verbose_limit(const char *what, int error, enum iwcm_reason limit);

#endif
