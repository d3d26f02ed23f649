/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Carries bytes between a TLS connection and a socket pair. The pair's far end, the plain socket,
 * stands in for the TCP socket: MPA is spoken on it, and it is what the owner gets.
 *
 * A relay holds one batch of records each way, and reads no more until it is rid of that.
 */
#ifndef IWCMD_TLS_RELAY_H
#define IWCMD_TLS_RELAY_H

#include <sys/epoll.h>

#include "iwcmd/os/tcp.h"
#include "iwcmd/tls/tls.h"

#define RELAY_EVENTS (EPOLLIN | EPOLLOUT | EPOLLET)

struct relay;

/* Takes over tls in any case, and borrows tcp_fd. Returns NULL with errno set on failure. */
struct relay *relay_new(struct tls *tls, int tcp_fd);

/* Unless both directions had ended, the owner and the peer each find the connection broken. */
void relay_free(struct relay *relay);

int relay_plain_fd(const struct relay *relay);

/* Call relay_run() when one of these has RELAY_EVENTS. */
int relay_tcp_fd(const struct relay *relay);
int relay_inner_fd(const struct relay *relay);

/* Does a bounded amount of work. Returns true if there is more, which no event will announce. */
bool relay_run(struct relay *relay);

/* From now on what the peer sends is thrown away. */
void relay_discard(struct relay *relay);

/* The TCP socket has an error. What came before that is still passed on, if there is room. */
void relay_note_error(struct relay *relay);

bool relay_is_secured(const struct relay *relay);

/* Whether data flows both ways, and nothing has happened that its connection must hear of. */
bool relay_is_steady(const struct relay *relay);

/* Whether it has failed, and if so why. */
bool relay_has_failed(const struct relay *relay, struct tls_failure *failure);

/* Like the tcp_ functions. A close_notify counts as a FIN once it has been passed on. */
struct tcp_progress relay_progress(const struct relay *relay, enum iwcm_role role);
uint64_t relay_bytes_moved(const struct relay *relay);

#endif
