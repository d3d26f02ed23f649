/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A bare OpenSSL stream between two processes on loopback. It prints the MB/s that arrive.
 * Usage: tls_stream CERTIFICATE KEY
 */
#include <err.h>
#include <netinet/in.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/clock.h"

enum {
	WRITE_LEN = 65536,
	WRITES = 10000,
};

static char buffer[WRITE_LEN];

static SSL *wrap(SSL_CTX *context, int fd)
{
	SSL *const ssl = SSL_new(context);

	if (!ssl || SSL_set_fd(ssl, fd) != 1)
		errx(1, "cannot use the socket");
	return ssl;
}

static int send_all(SSL_CTX *context, const struct sockaddr_in *address)
{
	const int fd = socket(AF_INET, SOCK_STREAM, 0);
	SSL *const ssl = wrap(context, fd);

	if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) != 0 ||
	    SSL_connect(ssl) != 1)
		errx(1, "cannot connect");
	for (int i = 0; i < WRITES; i++) {
		if (SSL_write(ssl, buffer, WRITE_LEN) != WRITE_LEN)
			errx(1, "cannot write");
	}
	return 0;
}

static int receive_all(SSL *ssl)
{
	const uint64_t total = (uint64_t)WRITES * WRITE_LEN;

	if (SSL_accept(ssl) != 1)
		errx(1, "cannot accept");

	const uint64_t start_ns = clock_now_ns();
	for (uint64_t received = 0; received < total;) {
		size_t len;

		if (SSL_read_ex(ssl, buffer, WRITE_LEN, &len) != 1)
			errx(1, "cannot read");
		received += len;
	}
	printf("%.0f\n", (double)total * NS_PER_US / (double)(clock_now_ns() - start_ns));
	return 0;
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
		                       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	SSL_CTX *const context = SSL_CTX_new(TLS_method());
	const int listener = socket(AF_INET, SOCK_STREAM, 0);

	if (argc != 3 || SSL_CTX_use_certificate_chain_file(context, argv[1]) != 1 ||
	    SSL_CTX_use_PrivateKey_file(context, argv[2], SSL_FILETYPE_PEM) != 1)
		errx(2, "usage: tls_stream CERTIFICATE KEY");
	SSL_CTX_set_num_tickets(context, 0);
	SSL_CTX_set_read_ahead(context, 1);
	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) != 0 ||
	    listen(listener, 1) != 0 ||
	    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }) !=
	            0)
		err(1, "cannot listen");
	return fork() == 0 ? send_all(context, &address)
	                   : receive_all(wrap(context, accept(listener, NULL, NULL)));
}
