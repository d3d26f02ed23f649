/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/bell.h"

#include <sys/eventfd.h>
#include <sys/uio.h>

int bell_open(void)
{
	return eventfd(0, EFD_CLOEXEC);
}

void bell_set(int fd, bool has_events)
{
	eventfd_t count;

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
