/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/bell.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/uio.h>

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
