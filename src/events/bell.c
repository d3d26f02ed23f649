/* SPDX-License-Identifier: BSD-2-Clause */
#include "events/bell.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/descriptor.h"

int bell_open(void)
{
	const int fd = eventfd(0, EFD_CLOEXEC);

	if (fd < 0 || descriptor_mark(fd, DESCRIPTOR_BELL))
		return fd;
	descriptor_close(fd);
	errno = EMFILE;
	return -1;
}

static bool is_bell(int fd)
{
	return descriptor_kind(fd) == DESCRIPTOR_BELL || descriptor_kind(fd) == DESCRIPTOR_CHANNEL;
}

void bell_close(int fd)
{
	if (is_bell(fd))
		descriptor_close(fd);
}

/* dup3() by its number, since our own hook would take the bell for closed. */
static void replace(int fd)
{
	const bool rings = poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) == 1;
	const int fresh = eventfd(rings, EFD_CLOEXEC | (fcntl(fd, F_GETFL) & O_NONBLOCK));

	if (fresh < 0)
		return;
	syscall(SYS_dup3, fresh, fd, O_CLOEXEC);
	descriptor_close(fresh);
}

void bells_after_fork(void)
{
	for (int fd = descriptor_find(0, INT_MAX); fd >= 0;
	     fd = descriptor_find((unsigned int)fd + 1, INT_MAX)) {
		if (is_bell(fd))
			replace(fd);
	}
}

void bell_set(int fd, bool has_events)
{
	eventfd_t count;

	if (!is_bell(fd))
		return;
	/* eventfd_write() does not pass through our write() hook. */
	if (has_events)
		eventfd_write(fd, 1);
	else
		(void)!preadv2(fd, &(struct iovec){ &count, sizeof(count) }, 1, -1, RWF_NOWAIT);
}

int bell_wait(int fd)
{
	eventfd_t count;

	return eventfd_read(fd, &count);
}
