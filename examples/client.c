/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Connects with some private data, shows what was agreed, and disconnects.
 *
 *   cc client.c $(pkg-config --cflags --libs iwcm) -o client && ./client 127.0.0.1 7471
 *
 * Under a private prefix, set PKG_CONFIG_PATH to its lib/pkgconfig.
 */
#include <err.h>
#include <iwcm/iwcm.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

static void expect(struct iwcm_channel *channel, enum iwcm_event_type type,
                   struct iwcm_event *event)
{
	if (iwcm_get_event(channel, event, -1) != 0)
		err(1, "iwcm_get_event");
	if (event->type != type)
		errx(1, "%s: %s", iwcm_event_name(event->type), iwcm_reason_text(event->reason));
	printf("%s\n", iwcm_event_name(event->type));
}

int main(int argc, char **argv)
{
	static const char greeting[] = "hello";
	const struct iwcm_conn_param param = { .private_data = greeting,
		                               .private_data_len = sizeof(greeting) - 1 };
	struct addrinfo *address;
	struct iwcm_event event;
	iwcm_id id;

	if (argc != 3 || getaddrinfo(argv[1], argv[2], NULL, &address) != 0)
		errx(2, "usage: client HOST PORT");

	struct iwcm_channel *const channel = iwcm_open(NULL, IWCM_OPEN_START_DAEMON);
	if (!channel || iwcm_create_id(channel, &id, NULL) != 0 ||
	    iwcm_connect(channel, id, address->ai_addr, &param) != 0)
		err(1, "cannot connect");
	freeaddrinfo(address);

	expect(channel, IWCM_EVENT_ESTABLISHED, &event);
	printf("MPA revision %u, CRC %s; the server sent %u bytes of private data\n",
	       event.info.agreement.revision, event.info.agreement.crc ? "on" : "off",
	       event.private_data_len);
	close(event.fd); /* a real client would exchange FPDUs on it */

	iwcm_disconnect(channel, id);
	expect(channel, IWCM_EVENT_DISCONNECTED, &event);
	iwcm_close(channel);
	return 0;
}
