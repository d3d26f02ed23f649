/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/connections/memory.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

const char *memory_open(off_t len, int *fd)
{
	*fd = memfd_create("iwcm", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (*fd < 0)
		return "memfd_create";
	if (ftruncate(*fd, len) != 0)
		return "ftruncate";
	/* Without seals, one who maps it could shrink it and kill the others with SIGBUS. */
	return fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0
	               ? NULL
	               : "F_ADD_SEALS";
}

static const char *make_memory(struct id *first, struct id *second)
{
	const char *const failed_call = memory_open(IWCM_SHARED_MEMORY_LEN, &first->memory_fd);

	if (failed_call)
		return failed_call;
	second->memory_fd = fcntl(first->memory_fd, F_DUPFD_CLOEXEC, 0);
	return second->memory_fd < 0 ? "F_DUPFD_CLOEXEC" : NULL;
}

/* A cause that lasts is logged once. */
static void log_failure(struct connections *connections, const char *call, int error)
{
	if (error == connections->memory_error || !log_within_rate())
		return;
	connections->memory_error = error;
	log_error("loopback partners use their socket, for want of shared memory: %s: %s%s", call,
	          strerror(error), error == EFBIG ? "; raise the daemon's ulimit -f" : "");
}

void memory_share(struct id *first, struct id *second)
{
	assert(first->memory_fd < 0 && second->memory_fd < 0);

	const char *const failed_call = make_memory(first, second);
	if (failed_call) {
		log_failure(first->connections, failed_call, errno);
		memory_drop(first);
		return;
	}
	first->connections->memory_error = 0;
	first->memory = IWCM_MEMORY_FIRST;
	second->memory = IWCM_MEMORY_SECOND;
	/* An end that could name its own pid could have its peer write into a third process. */
	if (first->connections->config->direct && first->owner.uid == second->owner.uid) {
		first->direct_pid = second->owner.pid;
		second->direct_pid = first->owner.pid;
	}
}

void memory_drop(struct id *id)
{
	if (id->memory_fd >= 0)
		close(id->memory_fd);
	id->memory_fd = -1;
}
