/* SPDX-License-Identifier: BSD-2-Clause */
/* What iwcmctl run -v asks for: why things failed, on standard error. Silent without IWCM_VERBOSE.
 */
#ifndef VERBS_VERBOSE_H
#define VERBS_VERBOSE_H

#include <iwcm/types.h>

void verbose_failure(const union iwcm_addr *peer, const struct iwcm_cause *cause);
void verbose_listener_gone(const union iwcm_addr *local, const struct iwcm_cause *cause);
void verbose_no_daemon(void);

#endif
