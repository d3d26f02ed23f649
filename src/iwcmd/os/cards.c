/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/os/cards.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

/* The file has a line such as "4: RNIC". */
static bool is_rnic(const char *path)
{
	FILE *const file = fopen(path, "re");
	char line[sizeof("4: RNIC")];

	if (!file)
		return false;

	const bool found = fgets(line, sizeof(line), file) && strstr(line, "RNIC");
	fclose(file);
	return found;
}

/* Under iwcmctl run, glob() still sees the kernel's own directory, and so not our device. */
bool host_has_iwarp_device(void)
{
	bool found = false;
	glob_t files;

	if (glob("/sys/class/infiniband/*/node_type", GLOB_NOSORT, NULL, &files) != 0)
		return false;
	for (size_t i = 0; i < files.gl_pathc && !found; i++)
		found = is_rnic(files.gl_pathv[i]);
	globfree(&files);
	return found;
}
