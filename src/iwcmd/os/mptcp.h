/* SPDX-License-Identifier: BSD-2-Clause */
/* What only an MPTCP socket has. It takes Linux 5.17, and 6.10 for probes on idle paths. */
#ifndef IWCMD_OS_MPTCP_H
#define IWCMD_OS_MPTCP_H

#include <iwcm/records.h>
#include <stdbool.h>

struct subflow {
	union iwcm_addr local;
	union iwcm_addr remote;
	struct iwcm_tcp_stats stats;
	uint32_t silent_ms; /* since anything came on it */
	bool is_unanswered; /* it is sending data again, or probing */
};

/* False for plain TCP, and for a socket that has fallen back on that. */
bool mptcp_is_in_use(int fd);

/* Has each idle subflow probe its peer every second, for as long as the kernel allows. */
void mptcp_probe_paths(int fd);

/* Those that are established. Returns how many, or -1 if they are changing just now. */
int mptcp_subflows(int fd, struct subflow subflows[IWCM_MAX_PATHS]);

/* As tcp_bytes_moved(). */
uint64_t mptcp_bytes_moved(int fd);

#endif
