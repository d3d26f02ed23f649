/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/rogue.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/clock.h"
#include "common/packet.h"

enum {
	ROGUE_UID = 65534,
};

int rogue_dial(void)
{
	const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un daemon;

	require(fd >= 0 && packet_address(&daemon, rig_path("socket")) == 0);
	if (geteuid() != 0 || chmod(rig_path(""), 0711) != 0 || seteuid(ROGUE_UID) != 0)
		skip_test("being another user needs root");

	const int error = connect(fd, (struct sockaddr *)&daemon, sizeof(daemon)) == 0 ? 0 : errno;
	require(seteuid(0) == 0 && fcntl(fd, F_SETFL, 0) == 0 && (!error || error == EAGAIN));
	if (error)
		close(fd);
	return error ? -1 : fd;
}

static int send_command(int link, struct rogue_command command, uint16_t flags, int send_flags)
{
	struct iwcm_abi_header header = { .op = command.op,
		                          .flags = flags,
		                          .handle = command.handle };
	const struct iovec parts[] = { { &header, sizeof(header) },
		                       { (void *)command.body, command.body_len } };

	return packet_send(link, parts, ARRAY_LEN(parts), command.fd ? *command.fd : -1,
	                   send_flags);
}

static int call(int link, struct rogue_command command, void *reply, size_t room, int *fd)
{
	struct iwcm_abi_header header;
	const struct iovec parts[] = { { &header, sizeof(header) }, { reply, room } };

	require(send_command(link, command, IWCM_ABI_WANT_REPLY, 0) == 0);
	require(packet_receive(link, parts, ARRAY_LEN(parts), fd, 0) >= (ssize_t)sizeof(header));
	return header.status;
}

void rogue_send(int link, struct rogue_command command)
{
	require(send_command(link, command, 0, 0) == 0);
}

bool rogue_try_send(int link, struct rogue_command command, enum iwcm_abi_header_flags flags)
{
	return send_command(link, command, flags, MSG_DONTWAIT) == 0;
}

int rogue_call(int link, struct rogue_command command)
{
	return call(link, command, NULL, 0, &(int){ -1 });
}

struct rogue rogue_link(void)
{
	static const struct iwcm_abi_versions ours = { IWCM_ABI_MAX_VERSION, IWCM_ABI_MAX_VERSION };
	struct rogue rogue = { .commands = rogue_dial() };

	require(call(rogue.commands, COMMAND(HELLO, 0, ours, NULL), NULL, 0, &rogue.events) == 0);
	return rogue;
}

void rogue_close(struct rogue rogue)
{
	close(rogue.events);
	close(rogue.commands);
}

void rogue_make_ids(int link, uint32_t count)
{
	struct iwcm_abi_number lease = { 0 };

	for (uint32_t i = 0; i < count; i++) {
		static const struct iwcm_abi_number any;

		if (i % IWCM_QP_LEASE_LEN == 0)
			require(call(link, COMMAND(LEASE, 0, any, NULL), &lease, sizeof(lease),
			             &(int){ -1 }) == 0);

		const struct iwcm_abi_connect_qp body = { lease.number + i % IWCM_QP_LEASE_LEN, 1,
			                                  0 };
		rogue_send(link, COMMAND(CONNECT_QP, 2 * i + 2, body, NULL));
	}
	require(rogue_call(link, BARE_COMMAND(LIST_FAULTS, 0, NULL)) == 0);
}

int rogue_socket(union iwcm_addr *bound)
{
	const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	*bound = (union iwcm_addr){ .in = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } } };
	require(bind(fd, &bound->sa, sizeof(bound->in)) == 0);
	*bound = addr_of_socket(fd);
	return fd;
}

int lingering_socket(void)
{
	static const char bytes[4096];
	static union iwcm_addr deaf;
	const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const int least = 1;

	if (addr_len(&deaf) == 0) {
		const int peer = rogue_socket(&deaf);

		setsockopt(peer, SOL_SOCKET, SO_RCVBUF, &least, sizeof(least));
		require(listen(peer, SOMAXCONN) == 0);
	}
	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &least, sizeof(least));
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ true, 900 }, sizeof(struct linger));
	require(connect(fd, &deaf.sa, sizeof(deaf.in)) == 0);
	while (send(fd, bytes, sizeof(bytes), MSG_DONTWAIT) > 0)
		continue;
	return fd;
}

void daemon_freeze(void)
{
	require(kill(daemon_pid(), SIGSTOP) == 0 && waitpid(daemon_pid(), NULL, WUNTRACED) > 0);
}

void daemon_thaw(void)
{
	require(kill(daemon_pid(), SIGCONT) == 0);
}

uint64_t time_a_connection(void)
{
	struct iwcm_channel *const lasting = client;
	const uint64_t start_ns = clock_now_ns();

	client = iwcm_open(NULL, 0);
	require(client);
	dial_quietly();

	const iwcm_id id = next(server, IWCM_EVENT_CONNECT_REQUEST).id;
	require(iwcm_accept(server, id, NULL) == 0);
	next(server, IWCM_EVENT_ESTABLISHED);
	next(client, IWCM_EVENT_ESTABLISHED);

	const uint64_t took_ns = clock_now_ns() - start_ns;
	iwcm_destroy_id(server, id);
	iwcm_close(client);
	client = lasting;
	return took_ns;
}

void judge_delay(const char *cause, uint64_t ns)
{
	report_figure("%s: a connection took %.1f ms", cause, (double)ns / NS_PER_MS);
	ck_assert_uint_le(ns, (getenv("TEST_IDLE_MACHINE") ? 100 : 5000) * NS_PER_MS);
}
