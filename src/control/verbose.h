/* SPDX-License-Identifier: BSD-2-Clause */
/* What iwcmctl run asks for on standard error: why things failed. */
#ifndef CONTROL_VERBOSE_H
#define CONTROL_VERBOSE_H

#include <iwcm/types.h>

/* With IWCM_VERBOSE. */
void verbose_pair_failure(uint32_t qp_num, uint32_t peer_qp_num, const struct iwcm_cause *cause);
void verbose_failure(const union iwcm_addr *peer, const struct iwcm_cause *cause);
void verbose_listener_gone(const union iwcm_addr *local, const struct iwcm_cause *cause);
void verbose_no_daemon(void);
void verbose_unsupported(const char *feature);

/* For a call to the daemon that has failed with error, if that stands for this limit. */
void verbose_limit(const char *what, int error, enum iwcm_reason limit);

/* With IWCM_WARN, since no errno could make this clear. gid has 16 bytes. */
void warn_of_other_host(uint32_t qp_num, const uint8_t *gid);

#endif
