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
int id_socket_prepare_connect(const struct iwcm_channel *channel, struct client_id *id,
                              const union iwcm_addr *peer);

int id_socket_listen(const struct client_id *id);

/*
 * The UDP socket that goes to the daemon with a listener at this address, or with a connect to it.
 * -1 if the port mapper has no part in that, or none can be made. The caller closes it.
 */
int mapper_socket_to_answer(const struct iwcm_channel *channel, const struct client_id *listener);
int mapper_socket_to_ask(const struct iwcm_channel *channel, const union iwcm_addr *peer);
void mapper_socket_close(int fd);

int id_socket_apply_tos(const struct client_id *id);
void id_socket_close(struct client_id *id);

#endif
