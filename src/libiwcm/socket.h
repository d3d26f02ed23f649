/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An id's TCP socket. The client makes it, so that ports and namespaces are its own and the daemon
 * needs neither privilege nor network. All return 0 or a negative errno.
 */
#ifndef LIBIWCM_SOCKET_H
#define LIBIWCM_SOCKET_H

#include "libiwcm/channel.h"

/* Both make id->fd with the id's options; the second only if the id is not bound. */
int id_socket_bind(const struct iwcm_channel *channel, struct client_id *id,
                   const union iwcm_addr *address);
int id_socket_prepare_connect(struct client_id *id, sa_family_t family);

int id_socket_listen(const struct client_id *id);
int id_socket_apply_tos(const struct client_id *id);
void id_socket_close(struct client_id *id);

#endif
