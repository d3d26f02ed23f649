/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Serves one connection on 127.0.0.1, and greets it in the private data of the Reply.
 *
 *   cc server.c $(pkg-config --cflags --libs iwcm) -o server && ./server 7471
 *
 * Under a private prefix, set PKG_CONFIG_PATH to its lib/pkgconfig.
 */
#include <err.h>
#include <iwcm/iwcm.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

/* Returns 0 once the connection is over. */
static int handle(struct iwcm_channel *channel, const struct iwcm_event *event)
{
	static const char greeting[] = "welcome";
	const struct iwcm_conn_param param = { .private_data = greeting,
		                               .private_data_len = sizeof(greeting) - 1 };

	printf("%s\n", iwcm_event_name(event->type));
	switch (event->type) {
	case IWCM_EVENT_CONNECT_REQUEST:
		printf("the client sent %u bytes of private data\n", event->private_data_len);
		if (iwcm_accept(channel, event->id, &param) != 0)
			err(1, "iwcm_accept");
		return 1;
	case IWCM_EVENT_ESTABLISHED:
		close(event->fd); /* a real server would exchange FPDUs on it */
		return 1;
	case IWCM_EVENT_DISCONNECTED:
		iwcm_disconnect(channel, event->id);
		return 0;
	default:
		errx(1, "%s", iwcm_reason_text(event->reason));
	}
}

int main(int argc, char **argv)
{
	struct addrinfo *address;
	struct iwcm_event event;
	union iwcm_addr bound;
	iwcm_id listener;

	if (argc != 2 || getaddrinfo("127.0.0.1", argv[1], NULL, &address) != 0)
		errx(2, "usage: server PORT");

	struct iwcm_channel *const channel = iwcm_open(NULL, IWCM_OPEN_START_DAEMON);
	if (!channel || iwcm_create_id(channel, &listener, NULL) != 0 ||
	    iwcm_bind(channel, listener, address->ai_addr, &bound) != 0 ||
	    iwcm_listen(channel, listener, 0) != 0)
		err(1, "cannot listen");
	freeaddrinfo(address);
	printf("listening on port %u\n", ntohs(bound.in.sin_port));
	fflush(stdout);
	do {
		if (iwcm_get_event(channel, &event, -1) != 0)
			err(1, "iwcm_get_event");
	} while (handle(channel, &event));
	iwcm_close(channel);
	return 0;
}
