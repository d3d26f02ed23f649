/* SPDX-License-Identifier: BSD-2-Clause */
#include "events/notifier.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "common/descriptor.h"
#include "common/syscalls.h"

/* How many threads are in the read of silence() that could block. */
static atomic_uint plain_readers;

int notifier_open(void)
{
	const int fd = eventfd(0, EFD_CLOEXEC);

	if (fd < 0 || descriptor_mark(fd, DESCRIPTOR_NOTIFIER))
		return fd;
	descriptor_close(fd);
	errno = EMFILE;
	return -1;
}

static bool is_notifier(int fd)
{
	return descriptor_kind(fd) == DESCRIPTOR_NOTIFIER ||
	       descriptor_kind(fd) == DESCRIPTOR_CHANNEL;
}

void notifier_close(int fd)
{
	if (is_notifier(fd))
		descriptor_close(fd);
}

static bool is_ringing(int fd)
{
	return sys_poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) == 1;
}

static void replace(int fd)
{
	const int fresh =
		eventfd(is_ringing(fd), EFD_CLOEXEC | (sys_fcntl(fd, F_GETFL, 0) & O_NONBLOCK));

	if (fresh < 0)
		return;
	sys_dup3(fresh, fd, O_CLOEXEC);
	descriptor_close(fresh);
}

void notifiers_after_fork(void)
{
	plain_readers = 0;
	for (int fd = descriptor_find(0, INT_MAX); fd >= 0;
	     fd = descriptor_find((unsigned int)fd + 1, INT_MAX)) {
		if (is_notifier(fd))
			replace(fd);
	}
}

static void ring(int fd)
{
	sys_write(fd, &(eventfd_t){ 1 }, sizeof(eventfd_t));
}

/*
 * O_NONBLOCK is the program's to set, and an eventfd takes RWF_NOWAIT only from Linux 5.12 on. A
 * plain read blocks if a thread in notifier_wait() takes the count first, so that thread rings
 * again.
 */
static void silence(int fd)
{
	eventfd_t count;

	if (sys_read_with(fd, &count, sizeof(count), RWF_NOWAIT) >= 0 || errno == EAGAIN)
		return;
	plain_readers++;
	while (is_ringing(fd) && sys_read(fd, &count, sizeof(count)) < 0 && errno == EINTR)
		continue;
	plain_readers--;
}

void notifier_set(int fd, bool has_events)
{
	if (!is_notifier(fd))
		return;
	if (has_events)
		ring(fd);
	else
		silence(fd);
}

int notifier_wait(int fd)
{
	eventfd_t count;

	if (eventfd_read(fd, &count) != 0)
		return -1;
	if (plain_readers > 0 && is_notifier(fd))
		ring(fd);
	return 0;
}
