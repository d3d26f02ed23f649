/* SPDX-License-Identifier: BSD-2-Clause */
/* TLS 1.3 on a non-blocking socket, with certificates at both ends. Only this uses OpenSSL. */
#ifndef IWCMD_TLS_TLS_H
#define IWCMD_TLS_TLS_H

#include "iwcmd/settings/settings.h"

enum {
	TLS_RECORD_LEN = 16 * 1024,
};

struct tls_context; /* our certificate, its key and the authority */
struct tls;         /* one connection */

enum tls_status {
	TLS_OK,
	TLS_AGAIN, /* make the same call when the socket is ready, either way */
	TLS_END,   /* the peer's close_notify */
	TLS_FAILED,
};

struct tls_failure {
	enum iwcm_reason reason; /* NONE if it was TCP that failed */
	bool from_peer;          /* it refused our certificate for that reason */
};

/* Reads the files. Logs why, and returns NULL, if they will not do. */
struct tls_context *tls_context_new(const struct tls_settings *settings);

/* Takes NULL too. Connections may outlive their context. */
void tls_context_free(struct tls_context *context);

/*
 * The peer's certificate must have one of tls.names or, if there are none, the peer's address.
 * *info is filled in as things become known. It and fd stay the caller's, and must last.
 */
struct tls *tls_new(struct tls_context *context, int fd, bool initiator,
                    const struct tls_settings *settings, const union iwcm_addr *peer,
                    struct iwcm_tls_info *info);
void tls_free(struct tls *tls);

enum tls_status tls_handshake(struct tls *tls);
enum tls_status tls_read(struct tls *tls, void *into, size_t room, size_t *len);

/* Takes all of it or, with TLS_AGAIN, must be offered the same again. Updates our key when due. */
enum tls_status tls_write(struct tls *tls, const void *bytes, size_t len);

/* Sends close_notify. Reading goes on. */
enum tls_status tls_finish(struct tls *tls);

/* After TLS_FAILED. */
struct tls_failure tls_failure(const struct tls *tls);

#endif
