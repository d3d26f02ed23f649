/* SPDX-License-Identifier: BSD-2-Clause */
/* Calls on the TCP sockets that clients pass in. Those that can fail return 0 or an errno. */
#ifndef IWCMD_OS_TCP_H
#define IWCMD_OS_TCP_H

#include <iwcm/records.h>
#include <stdbool.h>

/* How far a connection's close has come. */
struct tcp_progress {
	bool peer_fin;
	bool fin_sent;
	bool fin_acked;
	bool peer_first;            /* with both FINs out: the peer's came before ours */
	bool closed;                /* in good order if fin_acked, and else by a reset */
	struct iwcm_tcp_stats last; /* the final counters, if closed */
};

/* An MPTCP socket counts as TCP here, but mptcp.h has what differs once it has several paths. */
bool tcp_is_socket(int fd);

/* Checks that fd is a TCP socket, and sets it up for MPA. Its accepted sockets inherit that. */
int tcp_adopt(int fd, bool *is_mptcp);

/* Makes the socket non-blocking again. Call it after EINTR, which shows that it no longer is. */
void tcp_unblock(int fd);

/* Starts to connect. bound_port is bound again if an earlier try has lost it. */
int tcp_connect(int fd, const union iwcm_addr *local, uint16_t bound_port,
                const union iwcm_addr *remote);

/* Sends all of a start-up frame, in one segment. */
int tcp_send(int fd, const uint8_t *bytes, size_t len);

/* Resets a connection or stops a listener, for every holder of the socket. */
void tcp_reset(int fd);

/* Has the kernel end the connection when the peer is silent for so long, unless that is 0. */
void tcp_keep_alive(int fd, uint32_t wanted_ms);

/* Whether that is why a broken connection ended. It leaves the socket's error for the owner. */
bool tcp_has_timed_out(int fd);

/* Takes the socket's pending error. */
int tcp_take_error(int fd);

/* role says whether this end sent the first SYN. */
struct tcp_progress tcp_progress(int fd, enum iwcm_role role);

/*
 * The same without TCP_INFO. This cannot see our own FIN alone, and takes a reset whose error the
 * owner has read for an orderly close.
 */
struct tcp_progress tcp_progress_by_poll(int fd);

/*
 * A count that grows while a close is getting somewhere: the bytes that the peer has acknowledged
 * and, once it can send no more, those that the owner has read.
 */
uint64_t tcp_bytes_moved(int fd);

struct iwcm_tcp_stats tcp_stats(int fd);

struct tcp_info;
struct iwcm_tcp_stats tcp_stats_of(const struct tcp_info *info);

#endif
