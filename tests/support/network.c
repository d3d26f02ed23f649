/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/network.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "common/addr.h"
#include "support/rig.h"

static bool write_own(const char *path, const char *text)
{
	const int fd = open(path, O_WRONLY | O_CLOEXEC);

	return fd >= 0 && dprintf(fd, "%s", text) > 0 && close(fd) == 0;
}

static void become_root_of_a_namespace(void)
{
	char users[32];
	char groups[32];

	if (geteuid() == 0)
		return;
	snprintf(users, sizeof(users), "0 %u 1", geteuid());
	snprintf(groups, sizeof(groups), "0 %u 1", getegid());
	if (unshare(CLONE_NEWUSER) != 0 || !write_own("/proc/self/uid_map", users) ||
	    !write_own("/proc/self/setgroups", "deny") || !write_own("/proc/self/gid_map", groups))
		skip_test("no user namespace can be made");
}

int network_new(void)
{
	become_root_of_a_namespace();
	if (unshare(CLONE_NEWNET) != 0)
		skip_test("no network namespace can be made");
	network_configure("ip link set lo up");
	return open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
}

void network_configure(const char *commands)
{
	static const char start[] = "add() { case $1 in *:*) ip address add $1/64 dev $2 nodad;;"
				    "*) ip address add $1/24 dev $2;; esac; }; eval \"$1\"";
	struct process shell;

	if (strchr(commands, ':') && access("/proc/net/if_inet6", F_OK) != 0)
		skip_test("no IPv6");
	ck_assert_msg(process_run(&shell, ARGS("sh", "-ec", start, "sh", commands)) == 0, "%.999s",
	              shell.line);
}

union iwcm_addr address_of(const char *host, uint16_t port)
{
	union iwcm_addr address = { .in6.sin6_family = strchr(host, ':') ? AF_INET6 : AF_INET };

	ck_assert_int_eq(inet_pton(address.sa.sa_family, host,
	                           strchr(host, ':') ? (void *)&address.in6.sin6_addr
	                                             : &address.in.sin_addr),
	                 1);
	addr_set_port(&address, port);
	return address;
}
