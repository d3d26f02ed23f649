/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/verbose.h"

#include <iwcm/iwcm.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/cause.h"

/* dprintf() takes no stdio lock, which the application might hold while it waits for ours. */

void verbose_failure(const union iwcm_addr *peer, const struct iwcm_cause *cause)
{
	if (getenv("IWCM_VERBOSE"))
		dprintf(STDERR_FILENO, "iwcm: connection with %s: %s\n", addr_format(peer).text,
		        cause_format(cause).text);
}

void verbose_listener_gone(const union iwcm_addr *local, const struct iwcm_cause *cause)
{
	if (getenv("IWCM_VERBOSE"))
		dprintf(STDERR_FILENO, "iwcm: no longer listening on %s: %s\n",
		        addr_format(local).text, cause_format(cause).text);
}

void verbose_no_daemon(void)
{
	if (getenv("IWCM_VERBOSE"))
		dprintf(STDERR_FILENO, "iwcm: %s\n", iwcm_open_error());
}
