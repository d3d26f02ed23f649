/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/usage.h"

#include <glob.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "support/device.h"

static long resident_kib(pid_t pid)
{
	char line[128];
	long kib = 0;

	snprintf(line, sizeof(line), "/proc/%d/status", pid);

	FILE *const file = fopen(line, "re");
	require(file);
	while (fgets(line, sizeof(line), file)) {
		if (strncmp(line, "RssAnon:", 8) == 0 || strncmp(line, "RssShmem:", 9) == 0)
			kib += strtol(strchr(line, ':') + 1, NULL, 10);
	}
	fclose(file);
	return kib;
}

struct usage usage_of(pid_t pid)
{
	return (struct usage){ resident_kib(pid), descriptors_of(pid) };
}

/* A thread that spins is runnable, however little of a loaded machine it gets. */
static bool progress_thread_is_runnable(void)
{
	bool runnable = false;
	bool exists = false;
	glob_t found;

	require(glob("/proc/self/task/*/stat", GLOB_NOSORT, NULL, &found) == 0);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		FILE *const file = fopen(found.gl_pathv[i], "re");
		char line[128];

		require(file && fgets(line, sizeof(line), file));
		exists |= strstr(line, "(iwcm-progress)") != NULL;
		runnable |= strstr(line, "(iwcm-progress) R") != NULL;
		fclose(file);
	}
	globfree(&found);
	require(exists);
	return runnable;
}

void await_quiet(void)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);

	for (int looks = 0; looks < 10; looks = progress_thread_is_runnable() ? 0 : looks + 1) {
		ck_assert_msg(clock_now_ns() < deadline, "the progress thread never sleeps");
		poll(NULL, 0, 1);
	}
}
