/* SPDX-License-Identifier: BSD-2-Clause */
/* In place of tls.c, in a build without OpenSSL. With no context, the rest is never reached. */
#include <stdlib.h>

#include "iwcmd/tls/tls.h"

struct tls_context *tls_context_new(const struct tls_settings *settings)
{
	log_error("the settings ask for TLS, and this iwcmd was built without OpenSSL");
	return NULL;
}

void tls_context_free(struct tls_context *context)
{
}

struct tls *tls_new(struct tls_context *context, int fd, bool initiator,
                    const struct tls_settings *settings, const union iwcm_addr *peer,
                    struct iwcm_tls_info *info)
{
	abort();
}

void tls_free(struct tls *tls)
{
	abort();
}

enum tls_status tls_handshake(struct tls *tls)
{
	abort();
}

enum tls_status tls_read(struct tls *tls, void *into, size_t room, size_t *len)
{
	abort();
}

enum tls_status tls_write(struct tls *tls, const void *bytes, size_t len)
{
	abort();
}

enum tls_status tls_finish(struct tls *tls)
{
	abort();
}

struct tls_failure tls_failure(const struct tls *tls)
{
	abort();
}
