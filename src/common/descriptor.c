/* SPDX-License-Identifier: BSD-2-Clause */
#include "common/descriptor.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <unistd.h>

#include "common/syscalls.h"
#include "common/util.h"

enum {
	MAX_FD = 1 << 20,
};

static _Atomic uint8_t kinds[MAX_FD];
static atomic_int end;      /* of the numbers that were ever marked */
static atomic_int hideaway; /* the lowest number for hidden ones; 0 while none are hidden */

void descriptor_start_hiding(void)
{
	struct rlimit limit;

	if (hideaway != 0 || getrlimit(RLIMIT_NOFILE, &limit) != 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	hideaway = (int)MIN(limit.rlim_max / 2, (rlim_t)FD_SETSIZE);
}

int descriptor_keep(int fd)
{
	if (fd < 0 || hideaway == 0)
		return fd;

	const int moved = fd < hideaway ? sys_fcntl(fd, F_DUPFD_CLOEXEC, hideaway) : -1;
	if (moved >= 0) {
		sys_close(fd);
		fd = moved;
	}
	descriptor_mark(fd, DESCRIPTOR_HIDDEN);
	return fd;
}

void descriptor_close(int fd)
{
	if (descriptor_kind(fd) != DESCRIPTOR_FOREIGN)
		descriptor_mark(fd, DESCRIPTOR_FOREIGN);
	sys_close(fd);
}

bool descriptor_mark(int fd, enum descriptor_kind kind)
{
	int before = end;

	if (fd < 0 || fd >= MAX_FD)
		return false;
	while (before <= fd && !atomic_compare_exchange_weak(&end, &before, fd + 1))
		continue;
	kinds[fd] = (uint8_t)kind;
	return true;
}

enum descriptor_kind descriptor_kind(int fd)
{
	return fd >= 0 && fd < end ? kinds[fd] : DESCRIPTOR_FOREIGN;
}

int descriptor_find(unsigned int first, unsigned int last)
{
	for (unsigned int fd = first; fd <= last && fd < (unsigned int)end; fd++) {
		if (kinds[fd] != DESCRIPTOR_FOREIGN)
			return (int)fd;
	}
	return -1;
}
