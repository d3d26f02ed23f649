/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/verbose.h"

#include <arpa/inet.h>
#include <errno.h>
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

void verbose_unsupported(const char *feature)
{
	if (getenv("IWCM_VERBOSE"))
		dprintf(STDERR_FILENO, "iwcm: the device has no %s\n", feature);
}

void verbose_limit(const char *what, int error, enum iwcm_reason limit)
{
	if (error == EDQUOT && getenv("IWCM_VERBOSE"))
		dprintf(STDERR_FILENO, "iwcm: %s: %s\n", what,
		        cause_format_errno(error, limit).text);
}

void verbose_pair_failure(uint32_t qp_num, uint32_t peer_qp_num, const struct iwcm_cause *cause)
{
	if (getenv("IWCM_VERBOSE"))
		dprintf(STDERR_FILENO, "iwcm: QP %u, connected by hand to QP %u: %s\n", qp_num,
		        peer_qp_num, cause_format(cause).text);
}

void warn_of_other_host(uint32_t qp_num, const uint8_t *gid)
{
	char text[INET6_ADDRSTRLEN];

	if (getenv("IWCM_WARN"))
		dprintf(STDERR_FILENO,
		        "iwcm: QP %u cannot be connected by hand to GID %s, which is another "
		        "host's; "
		        "between hosts, connect with rdma_cm\n",
		        qp_num, inet_ntop(AF_INET6, gid, text, sizeof(text)));
}
