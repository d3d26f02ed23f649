/* SPDX-License-Identifier: BSD-2-Clause */
#include "libiwcm/handoff.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/syscalls.h"

static void search(struct client_id *missing)
{
	DIR *const descriptors = opendir("/proc/thread-self/fd");
	const struct dirent *entry;

	if (!descriptors)
		return;
	while ((entry = readdir(descriptors))) {
		char *end;
		const int fd = (int)strtol(entry->d_name, &end, 0);
		const uint64_t cookie = *end ? 0 : socket_cookie(fd);
		struct client_id *id;

		HASH_FIND(by_cookie, missing, &cookie, sizeof(cookie), id);
		if (id)
			id->owner_fd = fd;
	}
	closedir(descriptors);
}

void handoff_locate(struct iwcm_channel *channel)
{
	struct client_id *missing = NULL;

	for (struct client_id *id = channel->ids; id; id = id->hh.next) {
		if (id->owner_fd < 0 || id->phase == PHASE_ENDED ||
		    socket_cookie(id->owner_fd) == id->cookie)
			continue;
		id->owner_fd = -1;
		HASH_ADD(by_cookie, missing, cookie, sizeof(id->cookie), id);
	}
	if (missing)
		search(missing);
	HASH_CLEAR(by_cookie, missing);
}

void handoff_close(const struct client_id *id, enum iwcm_close_mode mode)
{
	static const struct sockaddr nowhere = { .sa_family = AF_UNSPEC };

	if (mode == IWCM_CLOSE_ANNOUNCED || id->info.role == IWCM_ROLE_BY_HAND ||
	    id->owner_fd < 0 || socket_cookie(id->owner_fd) != id->cookie)
		return;

	/* Another thread may put something else under that number at any moment. */
	const int fd = sys_fcntl(id->owner_fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return;
	if (socket_cookie(fd) == id->cookie)
		(void)(mode == IWCM_CLOSE_RESET ? sys_connect(fd, &nowhere, sizeof(nowhere))
		                                : sys_shutdown(fd, SHUT_WR));
	sys_close(fd);
}
