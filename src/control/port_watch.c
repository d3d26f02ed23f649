/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/port_watch.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>

#include "common/clock.h"
#include "common/descriptor.h"
#include "common/lock.h"
#include "common/syscalls.h"
#include "control/gids.h"
#include "engine/spawn.h"
#include "events/async.h"
#include "tap/faults.h"
#include "tap/say.h"

enum {
	STOP_PATIENCE_MS = 1000, /* the program may have closed our socket behind libc's back */
};

enum carrier_state {
	CARRIER_NEVER_SEEN,
	CARRIER_PRESENT,
	CARRIER_LOST,
};

static struct lock lock = LOCK_INITIALIZER;
static atomic_int netlink_fd = -1; /* while it runs */
static atomic_bool is_stopping;
static _Atomic pid_t thread_id;
static _Atomic enum carrier_state carrier;
static const struct gid_table *_Atomic known_gids;

bool port_is_active(void)
{
	return carrier != CARRIER_LOST && !faults_cut_port();
}

static bool has_carrier(void)
{
	const struct gid_table *const table = gid_table();

	for (unsigned int i = 0; i < table->count; i++) {
		struct ifreq request = { 0 };

		memcpy(request.ifr_name, table->entries[i].interface_name, IF_NAMESIZE);
		if (syscall(SYS_ioctl, netlink_fd, SIOCGIFFLAGS, &request) == 0 &&
		    (request.ifr_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING)
			return true;
	}
	return false;
}

static void review(void)
{
	const enum carrier_state before = carrier;
	const struct gid_table *const gids = gid_table();

	if (has_carrier())
		carrier = CARRIER_PRESENT;
	else if (before == CARRIER_PRESENT)
		carrier = CARRIER_LOST;
	if (before != CARRIER_NEVER_SEEN && before != carrier && !faults_cut_port()) {
		say(NO_SUBJECT,
		    port_is_active() ? "the port is active again"
		                     : "the port is down: no interface with a GID has a carrier");
		async_raise_on_port(port_is_active() ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
	}
	if (memcmp(atomic_exchange(&known_gids, gids), gids, sizeof(*gids)) != 0)
		async_raise_on_port(IBV_EVENT_GID_CHANGE);
}

/* A message only says that it is time to look, so it does not matter if some are lost. */
static bool take_message(int flags)
{
	return sys_recv(netlink_fd, &(char){ 0 }, 1, flags) >= 0 || errno == ENOBUFS ||
	       errno == EINTR;
}

static void watch(void)
{
	thread_id = (pid_t)syscall(SYS_gettid);
	while (!is_stopping && take_message(0)) {
		while (take_message(MSG_DONTWAIT))
			continue;
		gids_refresh_if_any();
		review();
	}
}

static int subscribe(void)
{
	const struct sockaddr_nl groups = { .nl_family = AF_NETLINK,
		                            .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR |
		                                         RTMGRP_IPV6_IFADDR };
	const int fd = sys_socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);

	if (fd < 0 || sys_bind(fd, (const struct sockaddr *)&groups, sizeof(groups)) == 0)
		return descriptor_keep(fd);
	sys_close(fd);
	return -1;
}

static void unsubscribe(void)
{
	if (netlink_fd >= 0)
		descriptor_close(netlink_fd);
	netlink_fd = -1;
	thread_id = 0;
}

void port_watch_start(void)
{
	lock_take(&lock);

	const int fd = netlink_fd < 0 ? subscribe() : -1;
	if (fd >= 0) {
		netlink_fd = fd;
		is_stopping = false;
		known_gids = gid_table();
		review();
		if (spawn_thread("iwcm-port", watch) != 0)
			unsubscribe();
	}
	lock_release(&lock);
}

/* pthread_join() would return before the kernel has stopped counting the thread. */
static void await_exit(void)
{
	const uint64_t deadline_ns = clock_after_ms(STOP_PATIENCE_MS);

	while ((thread_id == 0 || syscall(SYS_tgkill, getpid(), thread_id, 0) == 0) &&
	       clock_now_ns() < deadline_ns)
		sched_yield();
}

bool port_watch_stop(void)
{
	/* The kernel's acknowledgement wakes the thread. */
	static const struct nlmsghdr nothing = { .nlmsg_len = sizeof(nothing),
		                                 .nlmsg_type = NLMSG_NOOP,
		                                 .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK };

	lock_take(&lock);

	const bool was_running = netlink_fd >= 0;
	if (was_running) {
		is_stopping = true;
		sys_send(netlink_fd, &nothing, sizeof(nothing), MSG_DONTWAIT);
		await_exit();
		unsubscribe();
	}
	lock_release(&lock);
	return was_running;
}

void port_watch_before_fork(void)
{
	lock_take(&lock);
}

void port_watch_after_fork(bool in_child)
{
	if (in_child) {
		unsubscribe();
		carrier = CARRIER_NEVER_SEEN;
	}
	lock_release(&lock);
}
