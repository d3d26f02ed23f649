/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding the rest of the installation, and reaching the daemon. */
#include <err.h>
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/cause.h"
#include "iwcmctl/iwcmctl.h"

/* Paths are relative to this program, so that an installed tree can be moved as a whole. */
void find_installed(const char *relative, char path[PATH_MAX])
{
	char self[PATH_MAX];
	char joined[PATH_MAX];

	if (!realpath("/proc/self/exe", self))
		err(EXIT_FAILED, "/proc/self/exe");
	snprintf(joined, sizeof(joined), "%s/%s", dirname(self), relative);
	if (!realpath(joined, path))
		err(EXIT_FAILED, "iwcm is not fully installed: %s", joined);
}

struct iwcm_channel *open_channel(const struct options *options, bool may_start)
{
	const char *const socket = options->socket ? options->socket : getenv("IWCM_SOCKET");
	const bool named = socket && *socket;
	char daemon[PATH_MAX];

	if (may_start && !named && !getenv("IWCM_DAEMON")) {
		find_installed(BIN_TO_SBIN "/iwcmd", daemon);
		setenv("IWCM_DAEMON", daemon, true);
	}

	struct iwcm_channel *const channel =
		iwcm_open(options->socket, may_start ? IWCM_OPEN_START_DAEMON : 0);
	if (!channel)
		errx(errno == EDQUOT ? EXIT_FAILED : EXIT_NO_DAEMON, "%s", iwcm_open_error());
	return channel;
}

void fail_call(const char *what)
{
	if (errno == ENOTCONN)
		errx(EXIT_NO_DAEMON, "lost the daemon");
	err(EXIT_FAILED, "%s", what);
}

void fail_limited_call(const char *what, enum iwcm_reason limit)
{
	if (errno == EDQUOT)
		errx(EXIT_FAILED, "%s: %s", what, cause_format_errno(EDQUOT, limit).text);
	fail_call(what);
}

_Noreturn void fail_new_call(const char *what)
{
	if (errno == EINVAL)
		errx(EXIT_FAILED, "%s: the daemon is of an earlier release; restart it", what);
	fail_call(what);
}
