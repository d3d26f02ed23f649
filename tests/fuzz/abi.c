/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Clients that send the daemon any command with any kind of descriptor, and bare TCP peers.
 * An input is a series of steps. Each is an enum step, then the number of a link or a socket.
 */
#include <errno.h>
#include <iwcm/abi.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/packet.h"
#include "fuzz/island.h"

enum {
	LINKS = 3,
	SOCKETS = 8,
	MAX_STEPS = 64,
	DAEMON_PORT = 0x1000,
	PEER_PORT = 0x1001,
	MAX_ERRNO = 4095,
};

enum step {
	STEP_COMMAND, /* op, enum command_flags, handle, enum attachment, and the body as a chunk */
	STEP_HANG_UP,
	STEP_DIAL,   /* DAEMON_PORT */
	STEP_ANSWER, /* at PEER_PORT */
	STEP_SEND,   /* a chunk */
	STEP_FIN,
	STEP_CLOSE,
	STEP_RESET,
	STEP_COUNT,
};

enum command_flags {
	COMMAND_WANTS_REPLY = IWCM_ABI_WANT_REPLY,
	COMMAND_AS_IT_IS = 1 << 1, /* not padded to its length, and no number or cookie filled in */
	COMMAND_NO_HELLO = 1 << 2, /* if it is the link's first */
	COMMAND_NO_HEADER = 1 << 3,
};

enum attachment {
	ATTACH_NOTHING,
	ATTACH_TCP,
	ATTACH_TCP6,
	ATTACH_BOUND, /* to DAEMON_PORT */
	ATTACH_LISTENING,
	ATTACH_UDP,
	ATTACH_PIPE,
	ATTACH_SOCKET, /* and up: one of ours. Those handed off fill the slots from the last down.
	                */
};

union body {
	struct iwcm_abi_number number;
	struct iwcm_abi_restore restore;
	uint8_t bytes[1024];
};

static const size_t body_lens[UINT8_MAX + 1] = {
	[IWCM_ABI_HELLO] = sizeof(struct iwcm_abi_versions),
	[IWCM_ABI_LISTEN] = sizeof(struct iwcm_abi_listen),
	[IWCM_ABI_CONNECT] = sizeof(struct iwcm_abi_connect),
	[IWCM_ABI_ACCEPT] = sizeof(struct iwcm_abi_params),
	[IWCM_ABI_REJECT] = sizeof(struct iwcm_abi_params),
	[IWCM_ABI_NOTIFY] = sizeof(struct iwcm_abi_notify),
	[IWCM_ABI_DISCONNECT] = sizeof(struct iwcm_abi_disconnect),
	[IWCM_ABI_DUMP] = sizeof(struct iwcm_abi_number),
	[IWCM_ABI_SHOW] = sizeof(struct iwcm_abi_number),
	[IWCM_ABI_END] = sizeof(struct iwcm_abi_end),
	[IWCM_ABI_ADD_FAULT] = sizeof(struct iwcm_fault),
	[IWCM_ABI_CLEAR_FAULT] = sizeof(struct iwcm_abi_number),
	[IWCM_ABI_LEASE] = sizeof(struct iwcm_abi_number),
	[IWCM_ABI_CONNECT_QP] = sizeof(struct iwcm_abi_connect_qp),
	[IWCM_ABI_RESUME] = sizeof(struct iwcm_abi_number),
	[IWCM_ABI_RESTORE] = sizeof(struct iwcm_abi_restore),
};

static struct client {
	int commands;
	int events;
} clients[LINKS];
static int sockets[SOCKETS];
static unsigned int handoffs;
static int peer_listener;
static uint64_t newest_number;

static void replace(int *slot, int fd)
{
	if (*slot >= 0)
		close(*slot);
	*slot = fd;
}

static union iwcm_addr loopback_at(uint16_t port)
{
	return (union iwcm_addr){ .in = { .sin_family = AF_INET,
		                          .sin_port = htons(port),
		                          .sin_addr.s_addr = htonl(INADDR_LOOPBACK) } };
}

static int bound_socket(uint16_t port, bool listening)
{
	const union iwcm_addr address = loopback_at(port);
	const int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ true }, sizeof(int));
	if (bind(fd, &address.sa, sizeof(address.in)) == 0 && listening)
		listen(fd, SOCKETS);
	return fd;
}

static int make_attachment(uint8_t kind)
{
	int ends[2];

	switch (kind) {
	case ATTACH_NOTHING:
		return -1;
	case ATTACH_TCP:
	case ATTACH_TCP6:
		return socket(kind == ATTACH_TCP ? AF_INET : AF_INET6, SOCK_STREAM, 0);
	case ATTACH_BOUND:
	case ATTACH_LISTENING:
		return bound_socket(DAEMON_PORT, kind == ATTACH_LISTENING);
	case ATTACH_UDP:
		return socket(AF_INET, SOCK_DGRAM, 0);
	case ATTACH_PIPE:
		require(pipe(ends) == 0);
		close(ends[1]);
		return ends[0];
	default:
		kind = (kind - ATTACH_SOCKET) % SOCKETS;
		return sockets[kind] < 0 ? -1 : dup(sockets[kind]);
	}
}

static void read_replies(struct client *client)
{
	struct iwcm_abi_header header;
	ssize_t len;
	int fd;

	while ((len = packet_receive(client->commands, &(struct iovec){ &header, sizeof(header) },
	                             1, &fd, MSG_DONTWAIT)) > 0) {
		require((size_t)len >= sizeof(header));
		require(header.status <= 0 && header.status >= -MAX_ERRNO);
		require((fd >= 0) == (header.op == IWCM_ABI_HELLO && header.status == 0));
		if (fd >= 0)
			replace(&client->events, fd);
	}
}

static void read_events(const struct client *client)
{
	struct iwcm_abi_event event;
	int fds[PACKET_MAX_FDS];
	ssize_t len;

	while ((len = packet_receive_fds(client->events, &(struct iovec){ &event, sizeof(event) },
	                                 1, fds, MSG_DONTWAIT)) > 0) {
		require(len == sizeof(event) && event.private_data_len <= IWCM_MAX_PRIVATE_DATA);
		require(event.type > IWCM_EVENT_NONE && event.type <= IWCM_EVENT_MONITOR);
		require(event.info.state <= IWCM_STATE_CLOSED);
		require(fds[0] < 0 || (event.flags & IWCM_ABI_EVENT_HAS_SOCKET));
		newest_number = MAX(newest_number, event.info.number);
		if (fds[0] >= 0)
			replace(&sockets[SOCKETS - 1 - handoffs++ % SOCKETS], fds[0]);
		replace(&fds[1], -1);
	}
}

static void open_link(struct client *client, bool greet)
{
	struct iwcm_abi_header header = { .op = IWCM_ABI_HELLO, .flags = IWCM_ABI_WANT_REPLY };
	struct iwcm_abi_versions versions = { IWCM_ABI_MIN_VERSION, IWCM_ABI_MAX_VERSION };
	const struct iovec parts[] = { { &header, sizeof(header) },
		                       { &versions, sizeof(versions) } };
	struct sockaddr_un address;

	client->commands = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	require(packet_address(&address, getenv("IWCM_SOCKET")) == 0);
	require(connect(client->commands, (struct sockaddr *)&address, sizeof(address)) == 0);
	if (!greet)
		return;
	require(packet_send(client->commands, parts, ARRAY_LEN(parts), -1, 0) == 0);
	require(packet_receive(client->commands, parts, ARRAY_LEN(parts), &client->events, 0) > 0);
	require(header.status == 0);
}

/* No input can know these, so it counts ids back from the newest that it has heard of. */
static void fill_in(uint16_t op, union body *body, int fd)
{
	if (op == IWCM_ABI_DUMP || op == IWCM_ABI_SHOW || op == IWCM_ABI_END)
		body->number.number = newest_number - body->number.number;
	else if (op == IWCM_ABI_RESTORE)
		body->restore.cookie = socket_cookie(fd);
}

static void send_command(struct client *client, struct input *input)
{
	struct iwcm_abi_header header = { .op = take_u8(input) };
	const uint8_t flags = take_u8(input);
	union body body;

	header.flags = flags & COMMAND_WANTS_REPLY;
	header.handle = take_u8(input);

	int fd = make_attachment(take_u8(input));
	struct input chunk = take_chunk(input);
	const struct iovec parts[] = {
		{ &header, flags & COMMAND_NO_HEADER ? 0 : sizeof(header) },
		{ &body,
		  flags & COMMAND_AS_IT_IS ? MIN(chunk.len, sizeof(body)) : body_lens[header.op] },
	};

	take_into(&chunk, &body, sizeof(body));
	if (!(flags & COMMAND_AS_IT_IS))
		fill_in(header.op, &body, fd);
	if (client->commands < 0)
		open_link(client, !(flags & COMMAND_NO_HELLO));
	packet_send(client->commands, parts, ARRAY_LEN(parts), fd, MSG_DONTWAIT);
	replace(&fd, -1);
}

static void hang_up(struct client *client)
{
	replace(&client->commands, -1);
	replace(&client->events, -1);
}

static void play_peer(enum step step, int *fd, struct input *input)
{
	const union iwcm_addr daemon = loopback_at(DAEMON_PORT);
	const struct linger at_once = { .l_onoff = true };

	if (step == STEP_DIAL) {
		replace(fd, socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
		(void)connect(*fd, &daemon.sa, sizeof(daemon.in));
	} else if (step == STEP_ANSWER) {
		replace(fd, accept(peer_listener, NULL, NULL));
	} else if (step == STEP_SEND) {
		const struct input chunk = take_chunk(input);

		send(*fd, chunk.bytes, chunk.len, MSG_DONTWAIT);
	} else if (step == STEP_FIN) {
		shutdown(*fd, SHUT_WR);
	} else {
		if (step == STEP_RESET)
			setsockopt(*fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
		replace(fd, -1);
	}
}

static void step(struct input *input)
{
	const enum step kind = take_u8(input) % STEP_COUNT;
	const uint8_t which = take_u8(input);

	if (kind == STEP_COMMAND)
		send_command(&clients[which % LINKS], input);
	else if (kind == STEP_HANG_UP)
		hang_up(&clients[which % LINKS]);
	else
		play_peer(kind, &sockets[which % SOCKETS], input);
	island_settle();
	for (struct client *client = clients; client < clients + LINKS; client++) {
		read_replies(client);
		read_events(client);
	}
}

const char *fuzz_prepare(void)
{
	const char *const obstacle = island_enter();

	memset(clients, -1, sizeof(clients));
	memset(sockets, -1, sizeof(sockets));
	if (!obstacle)
		island_mark();
	return obstacle;
}

void fuzz_one(struct input input)
{
	peer_listener = bound_socket(PEER_PORT, true);
	handoffs = 0;
	for (int i = 0; i < MAX_STEPS && input.len > 0; i++)
		step(&input);
	for (size_t i = 0; i < LINKS; i++)
		hang_up(&clients[i]);
	for (size_t i = 0; i < SOCKETS; i++)
		replace(&sockets[i], -1);
	close(peer_listener);
	island_await_empty();
}
