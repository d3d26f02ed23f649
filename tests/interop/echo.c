/* SPDX-License-Identifier: BSD-2-Clause */
/* Plain sockets on loopback, for librspreload to turn into rsockets: echo server|client PORT. */
#include <arpa/inet.h>
#include <err.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	ROUNDS = 100,
};

static void must(bool succeeded, const char *what)
{
	if (!succeeded)
		err(EXIT_FAILURE, "%s", what);
}

static void serve(int listener, const struct sockaddr_in *address)
{
	int number;

	must(bind(listener, (const struct sockaddr *)address, sizeof(*address)) == 0, "bind");
	must(listen(listener, 1) == 0, "listen");

	const int fd = accept(listener, NULL, NULL);
	must(fd >= 0, "accept");
	for (int i = 0; i < ROUNDS; i++) {
		must(read(fd, &number, sizeof(number)) == sizeof(number), "read");
		must(write(fd, &number, sizeof(number)) == sizeof(number), "write");
	}
	must(read(fd, &number, 1) == 0, "the end");
	close(fd);
}

static void call(int fd, const struct sockaddr_in *address)
{
	struct sockaddr_in own = { 0 };
	int answer = -1;

	must(connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0, "connect");
	must(getsockname(fd, (struct sockaddr *)&own, &(socklen_t){ sizeof(own) }) == 0 &&
	             own.sin_port != 0,
	     "getsockname");
	for (int i = 0; i < ROUNDS; i++) {
		must(write(fd, &i, sizeof(i)) == sizeof(i), "write");
		must(read(fd, &answer, sizeof(answer)) == sizeof(answer) && answer == i, "read");
	}
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(EXIT_FAILURE, "usage: echo server|client PORT");

	const struct sockaddr_in address = { .sin_family = AF_INET,
		                             .sin_port =
		                                     htons((uint16_t)strtoul(argv[2], NULL, 10)),
		                             .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	const int fd = socket(AF_INET, SOCK_STREAM, 0);

	must(fd >= 0, "socket");
	(strcmp(argv[1], "server") == 0 ? serve : call)(fd, &address);
	return close(fd);
}
