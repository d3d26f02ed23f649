/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/os/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/escape.h"

enum {
	LINE_LEN = 1024,
	LINES_PER_S = 20,
};

static enum log_level threshold = LOG_LEVEL_INFO;
static bool to_journal;

/* The variable is inherited, so it only counts if it names our own standard error. */
void log_open(void)
{
	const char *const journal = getenv("JOURNAL_STREAM");
	char ours[2 * sizeof("18446744073709551615")];
	struct stat status;

	to_journal = false;
	if (!journal || fstat(STDERR_FILENO, &status) != 0)
		return;
	snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	to_journal = strcmp(journal, ours) == 0;
}

void log_set_level(enum log_level level)
{
	threshold = level;
}

bool log_wanted(enum log_level level)
{
	return level <= threshold;
}

/* stdio would drop the line if the stall guard's signal interrupted it. */
static void write_all(const char *text)
{
	while (*text) {
		const ssize_t len = write(STDERR_FILENO, text, strlen(text));

		if (len > 0)
			text += len;
		else if (len == 0 || errno != EINTR)
			return;
	}
}

void log_at(enum log_level level, const char *format, ...)
{
	static const int priorities[] = {
		[LOG_LEVEL_ERROR] = LOG_ERR,
		[LOG_LEVEL_INFO] = LOG_INFO,
		[LOG_LEVEL_DEBUG] = LOG_DEBUG,
	};
	char line[LINE_LEN];
	char escaped[ESCAPED_SIZE(LINE_LEN)];
	char out[sizeof("iwcmd: \n") + sizeof(escaped)];
	va_list arguments;

	if (!log_wanted(level))
		return;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	escape_line(escaped, line);
	if (to_journal)
		snprintf(out, sizeof(out), "<%d>%s\n", priorities[level], escaped);
	else
		snprintf(out, sizeof(out), "iwcmd: %s\n", escaped);
	write_all(out);
}

bool log_within_rate(void)
{
	static uint64_t second;
	static unsigned int lines;
	const uint64_t now = clock_now_ns() / NS_PER_S;

	if (now != second) {
		if (lines > LINES_PER_S)
			log_info("%u lines about failures and refusals were left out",
			         lines - LINES_PER_S);
		second = now;
		lines = 0;
	}
	return ++lines <= LINES_PER_S;
}
