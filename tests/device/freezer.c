/* SPDX-License-Identifier: BSD-2-Clause */
#include "device/freezer.h"

#include <limits.h>
#include <mntent.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/device.h"

static char cgroup[PATH_MAX];

void freezer_open(void)
{
	FILE *const mounts = setmntent("/proc/mounts", "re");
	const struct mntent *mount;

	while ((mount = getmntent(mounts)) && strcmp(mount->mnt_type, "cgroup2") != 0)
		continue;
	if (mount)
		snprintf(cgroup, sizeof(cgroup), "%s/iwcm-test-XXXXXX", mount->mnt_dir);
	endmntent(mounts);
	if (!mount || !mkdtemp(cgroup))
		skip_test("it cannot make a cgroup");
}

static FILE *open_in_cgroup(const char *name, const char *mode)
{
	char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", cgroup, name);
	return fopen(path, mode);
}

static bool set_in_cgroup(const char *name, int value)
{
	FILE *const file = open_in_cgroup(name, "we");

	return file && fprintf(file, "%d", value) > 0 && fclose(file) == 0;
}

static bool is_frozen(void)
{
	FILE *const file = open_in_cgroup("cgroup.events", "re");
	char text[128] = "";

	require(file && fread(text, 1, sizeof(text) - 1, file) > 0);
	fclose(file);
	return strstr(text, "frozen 1");
}

bool freezer_freeze(pid_t pid)
{
	if (!set_in_cgroup("cgroup.procs", pid) || !set_in_cgroup("cgroup.freeze", 1))
		return false;
	while (!is_frozen())
		poll(NULL, 0, 1);
	return true;
}

void freezer_close(void)
{
	rmdir(cgroup);
}
