/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/load.h"

#include <stdarg.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

struct iwcm_event next(struct iwcm_channel *channel, enum iwcm_event_type type)
{
	struct iwcm_event event;

	require(iwcm_get_event(channel, &event, PATIENCE_MS) == 0 && event.type == type);
	if (event.fd >= 0)
		close(event.fd);
	return event;
}

void dial_quietly(void)
{
	iwcm_id id;

	require(iwcm_create_id(client, &id, NULL) == 0 &&
	        iwcm_connect(client, id, &address.sa, NULL) == 0);
}

long resident_kib(pid_t pid)
{
	char text[128];
	char *rest;

	snprintf(text, sizeof(text), "/proc/%d/statm", pid);

	FILE *const file = fopen(text, "re");
	ck_assert(file && fgets(text, sizeof(text), file));
	fclose(file);
	strtol(text, &rest, 10);
	return strtol(rest, NULL, 10) * sysconf(_SC_PAGESIZE) / 1024;
}

void need_descriptors(unsigned int count)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	if (limit.rlim_max < count)
		skip_test("a process cannot have enough descriptors");
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

void report_figure(const char *format, ...)
{
	char line[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	dprintf(STDOUT_FILENO, "# %s\n", line);
}
