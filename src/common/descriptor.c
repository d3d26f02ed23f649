/* SPDX-License-Identifier: BSD-2-Clause */
#include "common/descriptor.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <unistd.h>

#include "common/syscalls.h"
#include "common/util.h"

enum {
	MAX_FD = 1 << 20,
	CHUNK_LEN = 4096,
};

/* The kinds. A chunk is made on first use, since mlockall() would count a whole table. */
static _Atomic uint8_t *_Atomic chunks[MAX_FD / CHUNK_LEN];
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

static bool make_chunk(int fd)
{
	_Atomic uint8_t *const chunk = calloc(CHUNK_LEN, sizeof(*chunk));
	_Atomic uint8_t *none = NULL;

	if (chunk && !atomic_compare_exchange_strong(&chunks[fd / CHUNK_LEN], &none, chunk))
		free((void *)chunk);
	return chunks[fd / CHUNK_LEN];
}

bool descriptor_mark(int fd, enum descriptor_kind kind)
{
	int before = end;

	if (fd < 0 || fd >= MAX_FD || (!chunks[fd / CHUNK_LEN] && !make_chunk(fd)))
		return false;
	while (before <= fd && !atomic_compare_exchange_weak(&end, &before, fd + 1))
		continue;
	chunks[fd / CHUNK_LEN][fd % CHUNK_LEN] = (uint8_t)kind;
	return true;
}

enum descriptor_kind descriptor_kind(int fd)
{
	const _Atomic uint8_t *const chunk = fd >= 0 && fd < end ? chunks[fd / CHUNK_LEN] : NULL;

	return chunk ? chunk[fd % CHUNK_LEN] : DESCRIPTOR_FOREIGN;
}

int descriptor_find(unsigned int first, unsigned int last)
{
	for (unsigned int fd = first; fd <= last && fd < (unsigned int)end; fd++) {
		if (descriptor_kind((int)fd) != DESCRIPTOR_FOREIGN)
			return (int)fd;
	}
	return -1;
}
