/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/connections/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

void memory_share(struct id *first, struct id *second)
{
	first->memory_fd = memfd_create("iwcm", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	/* Sealed, or either end could shrink it and kill the other with SIGBUS. */
	if (first->memory_fd >= 0 && ftruncate(first->memory_fd, IWCM_SHARED_MEMORY_LEN) == 0 &&
	    fcntl(first->memory_fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
		second->memory_fd = fcntl(first->memory_fd, F_DUPFD_CLOEXEC, 0);
	if (second->memory_fd < 0) {
		memory_drop(first);
		return;
	}
	first->memory = IWCM_MEMORY_FIRST;
	second->memory = IWCM_MEMORY_SECOND;
}

void memory_drop(struct id *id)
{
	if (id->memory_fd >= 0)
		close(id->memory_fd);
	id->memory_fd = -1;
}
