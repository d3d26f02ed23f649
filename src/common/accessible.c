/* SPDX-License-Identifier: BSD-2-Clause */
#include "common/accessible.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/util.h"

#ifndef MADV_POPULATE_READ /* Linux 5.14 */
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

/* qemu-user ignores the advice and reports success. So see whether it fails where it must. */
static bool populate_works(size_t page_size)
{
	static atomic_bool known_to_work;

	if (!known_to_work && madvise(NULL, page_size, MADV_POPULATE_READ) != 0 && errno == ENOMEM)
		known_to_work = true;
	return known_to_work;
}

/* These futex operations read a word, or OR it with 0, and give EFAULT if they cannot. */
static bool page_is_accessible(uintptr_t page, bool for_writing)
{
	static uint32_t unused;
	const long result =
		for_writing
			? syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0L, page,
	                          FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0))
			: syscall(SYS_futex, page, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, &unused, 0);

	return result >= 0 || errno != EFAULT;
}

bool memory_is_accessible(const void *addr, size_t length, bool for_writing)
{
	const size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
	const size_t offset = (uintptr_t)addr % page_size;
	const uintptr_t first = (uintptr_t)addr - offset;

	if (length == 0 || length > UINTPTR_MAX - (uintptr_t)addr)
		return length == 0;
	if (populate_works(page_size) &&
	    madvise(pointer_from(first), offset + length,
	            for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0)
		return true;
	/* The error does not tell bad memory from a call that is forbidden, so test each page. */
	for (size_t i = 0; i <= (offset + length - 1) / page_size; i++) {
		if (!page_is_accessible(first + i * page_size, for_writing))
			return false;
	}
	return true;
}
