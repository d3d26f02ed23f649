/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/os/tcp.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/addr.h"
#include "common/util.h"

/* tcpi_state. <netinet/tcp.h> names these, but its struct tcp_info lacks the byte counts. */
enum tcp_state {
	STATE_FIN_WAIT1 = 4,
	STATE_FIN_WAIT2 = 5,
	STATE_CLOSE = 7,
	STATE_CLOSE_WAIT = 8,
	STATE_LAST_ACK = 9,
	STATE_CLOSING = 11,
};

enum {
	KEEPALIVE_PROBES = 5,
	MIN_KEEPALIVE_MS = 2000, /* for one probe and its answer */
	MAX_KEEPALIVE_S = 32767, /* the most that TCP_KEEPIDLE takes */
	TICK_MS = 10,            /* how coarse the times in TCP_INFO may be */
};

static bool is_tcp(int protocol)
{
	return protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP;
}

bool tcp_is_socket(int fd)
{
	return socket_option(fd, SO_TYPE) == SOCK_STREAM && is_tcp(socket_option(fd, SO_PROTOCOL));
}

void tcp_unblock(int fd)
{
	fcntl(fd, F_SETFL, O_NONBLOCK);
}

int tcp_adopt(int fd, bool *is_mptcp)
{
	const int protocol = socket_option(fd, SO_PROTOCOL);
	const int on = 1;

	*is_mptcp = protocol == IPPROTO_MPTCP;
	/* A raw socket can have IPPROTO_TCP too, but does not take TCP_NODELAY. */
	if (!is_tcp(protocol) || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) != 0)
		return ENOTSOCK;
	return fcntl(fd, F_SETFL, O_NONBLOCK) == 0 ? 0 : errno;
}

int tcp_connect(int fd, const union iwcm_addr *local, uint16_t bound_port,
                const union iwcm_addr *remote)
{
	/* EINVAL means that the socket has kept its port. */
	if (bound_port != 0 && bind(fd, &local->sa, addr_len(local)) != 0 && errno != EINVAL)
		return errno;
	if (connect(fd, &remote->sa, addr_len(remote)) == 0 || errno == EINPROGRESS)
		return 0;
	if (errno != EINTR)
		return errno;
	tcp_unblock(fd); /* the connect goes on */
	return 0;
}

int tcp_send(int fd, const uint8_t *bytes, size_t len)
{
	const ssize_t sent = send(fd, bytes, len, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (sent < 0)
		return errno;
	return (size_t)sent == len ? 0 : ENOBUFS;
}

void tcp_reset(int fd)
{
	const struct sockaddr nowhere = { .sa_family = AF_UNSPEC };

	/* Where the kernel cannot do that, a FIN at least tells the peer and the owner. */
	if (connect(fd, &nowhere, sizeof(nowhere)) != 0)
		shutdown(fd, SHUT_RDWR);
}

int tcp_take_error(int fd)
{
	return socket_option(fd, SO_ERROR);
}

/*
 * A closed socket looks the same after two FINs as after a reset whose error the owner has read.
 * But a FIN counts as a byte when it is acknowledged, and so does an initiator's SYN.
 */
static bool fin_was_acked(const struct tcp_info *info, enum iwcm_role role)
{
	const uint64_t data = info->tcpi_bytes_sent - info->tcpi_bytes_retrans;

	return info->tcpi_bytes_acked > data + (role == IWCM_ROLE_ACTIVE ? 1 : 0);
}

static struct tcp_info read_info(int fd)
{
	struct tcp_info info = { 0 };
	socklen_t len = sizeof(info);

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &len);
	return info;
}

struct iwcm_tcp_stats tcp_stats_of(const struct tcp_info *info)
{
	if (info->tcpi_segs_in == 0 || info->tcpi_rtt == 0)
		return (struct iwcm_tcp_stats){ 0 };
	return (struct iwcm_tcp_stats){
		.bytes_sent = info->tcpi_bytes_sent - info->tcpi_bytes_retrans,
		.bytes_received = info->tcpi_bytes_received,
		.rtt_us = info->tcpi_rtt,
		.mss = info->tcpi_snd_mss,
		.path_mtu = info->tcpi_pmtu,
		.retransmits = info->tcpi_total_retrans,
	};
}

/* Probes go out in the second half of the time, and TCP_USER_TIMEOUT then ends the connection. */
void tcp_keep_alive(int fd, uint32_t wanted_ms)
{
	const uint32_t timeout_ms = MAX(wanted_ms, (uint32_t)MIN_KEEPALIVE_MS);
	const int timeout_s = (int)(timeout_ms / MS_PER_S);
	const int interval_s = MAX(timeout_s / (2 * KEEPALIVE_PROBES), 1);
	const int idle_s = MIN(MAX(timeout_s - KEEPALIVE_PROBES * interval_s, 1), MAX_KEEPALIVE_S);
	const int on = 1;

	if (wanted_ms == 0)
		return;
	setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof(timeout_ms));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle_s, sizeof(idle_s));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &interval_s, sizeof(interval_s));
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
}

bool tcp_has_timed_out(int fd)
{
	uint32_t timeout_ms = 0;
	socklen_t len = sizeof(timeout_ms);

	getsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, &len);
	if (timeout_ms == 0)
		return false;

	const struct tcp_info info = read_info(fd);
	/* A peer that has stopped reading still answers probes, but times out all the same. */
	const uint32_t stuck_ms = info.tcpi_snd_wnd == 0 ? info.tcpi_last_data_sent : 0;
	const uint32_t silent_ms = MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv);

	return MAX(stuck_ms, silent_ms) + TICK_MS >= timeout_ms;
}

struct tcp_progress tcp_progress_by_poll(int fd)
{
	struct pollfd polled = { .fd = fd, .events = POLLRDHUP };

	(void)poll(&polled, 1, 0);
	if (polled.revents & POLLHUP)
		return (struct tcp_progress){ .closed = true,
			                      .fin_acked = !(polled.revents & POLLERR) };

	const bool peer_fin = polled.revents & POLLRDHUP;
	return (struct tcp_progress){ .peer_fin = peer_fin, .peer_first = peer_fin };
}

struct tcp_progress tcp_progress(int fd, enum iwcm_role role)
{
	const struct tcp_info info = read_info(fd);

	if (info.tcpi_snd_mss == 0) /* only an emulator reports that */
		return tcp_progress_by_poll(fd);
	switch (info.tcpi_state) {
	case STATE_FIN_WAIT1:
		return (struct tcp_progress){ .fin_sent = true };
	case STATE_FIN_WAIT2:
		return (struct tcp_progress){ .fin_sent = true, .fin_acked = true };
	case STATE_CLOSING:
		return (struct tcp_progress){ .fin_sent = true, .peer_fin = true };
	case STATE_CLOSE_WAIT:
		return (struct tcp_progress){ .peer_fin = true, .peer_first = true };
	case STATE_LAST_ACK:
		return (struct tcp_progress){ .peer_fin = true,
			                      .peer_first = true,
			                      .fin_sent = true };
	case STATE_CLOSE:
		return (struct tcp_progress){ .closed = true,
			                      .fin_acked = fin_was_acked(&info, role),
			                      .last = tcp_stats_of(&info) };
	default:
		return (struct tcp_progress){ 0 };
	}
}

uint64_t tcp_bytes_moved(int fd)
{
	const struct tcp_info info = read_info(fd);
	int unread = 0;

	if (info.tcpi_state != STATE_CLOSE_WAIT || ioctl(fd, FIONREAD, &unread) != 0)
		return info.tcpi_bytes_acked;
	return info.tcpi_bytes_acked + info.tcpi_bytes_received - (unsigned int)MAX(unread, 0);
}

struct iwcm_tcp_stats tcp_stats(int fd)
{
	const struct tcp_info info = read_info(fd);

	return tcp_stats_of(&info);
}
