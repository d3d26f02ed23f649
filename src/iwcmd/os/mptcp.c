/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/os/mptcp.h"

#include <linux/mptcp.h>
#include <linux/tcp.h>
#include <stddef.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/addr.h"
#include "common/util.h"
#include "iwcmd/os/tcp.h"

enum {
	STATE_ESTABLISHED = 1, /* of tcpi_state */
	PROBE_INTERVAL_S = 1,
	MAX_PROBES = 127, /* the most that TCP_KEEPCNT takes */
};

static bool read_info(int fd, struct mptcp_info *info)
{
	socklen_t len = sizeof(*info);

	return getsockopt(fd, SOL_MPTCP, MPTCP_INFO, info, &len) == 0;
}

bool mptcp_is_in_use(int fd)
{
	struct mptcp_info info = { 0 };

	return read_info(fd, &info) && !(info.mptcpi_flags & MPTCP_INFO_FLAG_FALLBACK);
}

static void set_int(int fd, int level, int option, int value)
{
	setsockopt(fd, level, option, &value, sizeof(value));
}

void mptcp_probe_paths(int fd)
{
	set_int(fd, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_INTERVAL_S);
	set_int(fd, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_INTERVAL_S);
	set_int(fd, IPPROTO_TCP, TCP_KEEPCNT, MAX_PROBES);
	set_int(fd, SOL_SOCKET, SO_KEEPALIVE, true);
}

/* The header is followed by room for IWCM_MAX_PATHS items. */
static bool read_list(int fd, int option, struct mptcp_subflow_data *header, size_t item_len)
{
	socklen_t len = (socklen_t)(sizeof(*header) + IWCM_MAX_PATHS * item_len);

	*header = (struct mptcp_subflow_data){ .size_subflow_data = sizeof(*header),
		                               .size_user = (uint32_t)item_len };
	return getsockopt(fd, SOL_MPTCP, option, header, &len) == 0 &&
	       header->size_user == item_len;
}

/* The part of struct tcp_info that we use, which every kernel with these options has. */
#define INFO_LEN offsetof(struct tcp_info, tcpi_dsack_dups)

static struct subflow subflow_of(const struct mptcp_subflow_addrs *ends, const uint8_t *bytes)
{
	struct subflow subflow;
	struct tcp_info info = { 0 };

	memcpy(&info, bytes, INFO_LEN);
	subflow = (struct subflow){
		.stats = tcp_stats_of(&info),
		.silent_ms = MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv),
		.is_unanswered = info.tcpi_probes > 0 || info.tcpi_retransmits > 0,
	};
	addr_copy(&subflow.local, &ends->sa_local);
	addr_copy(&subflow.remote, &ends->sa_remote);
	return subflow;
}

int mptcp_subflows(int fd, struct subflow subflows[IWCM_MAX_PATHS])
{
	struct {
		struct mptcp_subflow_data header;
		struct mptcp_subflow_addrs items[IWCM_MAX_PATHS];
	} ends = { 0 };
	struct {
		struct mptcp_subflow_data header;
		uint8_t items[IWCM_MAX_PATHS][INFO_LEN];
	} infos = { 0 };
	int count = 0;

	if (!read_list(fd, MPTCP_SUBFLOW_ADDRS, &ends.header, sizeof(ends.items[0])) ||
	    !read_list(fd, MPTCP_TCPINFO, &infos.header, sizeof(infos.items[0])) ||
	    ends.header.num_subflows != infos.header.num_subflows)
		return -1;
	for (size_t i = 0; i < MIN(ends.header.num_subflows, (uint32_t)IWCM_MAX_PATHS); i++) {
		if (infos.items[i][offsetof(struct tcp_info, tcpi_state)] == STATE_ESTABLISHED)
			subflows[count++] = subflow_of(&ends.items[i], infos.items[i]);
	}
	return count;
}

uint64_t mptcp_bytes_moved(int fd)
{
	struct mptcp_info info = { 0 };
	int unread = 0;

	read_info(fd, &info);
	if (!tcp_progress_by_poll(fd).peer_fin || ioctl(fd, FIONREAD, &unread) != 0)
		return info.mptcpi_snd_una;
	return info.mptcpi_snd_una + INT32_MAX - (unsigned int)MAX(unread, 0);
}
