/* SPDX-License-Identifier: BSD-2-Clause */
/* Which connections use TLS, and who may have them. The settings alone decide. */
#ifndef IWCMD_TLS_POLICY_H
#define IWCMD_TLS_POLICY_H

#include "iwcmd/tls/tls.h"

/* Sets *context, to NULL if nothing uses TLS. Logs why, and returns false, if anything is wrong. */
bool tls_policy_load(const struct tls_settings *settings, struct tls_context **context);

/* Whether a connection uses TLS. port is the responder's. peer NULL asks about all peers. */
bool tls_policy_covers(const struct tls_settings *settings, uint16_t port,
                       const union iwcm_addr *peer);

/* The same between two hosts for by-hand QPs, whose ports are not known in advance. */
bool tls_policy_covers_by_hand(const struct tls_settings *settings, const union iwcm_addr *peer);

/* Whether the user may have TLS connections, and so speak under the host's certificate. */
bool tls_policy_allows(const struct tls_settings *settings, uid_t uid);

#endif
