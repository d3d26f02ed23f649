/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/escape.h"

enum {
	LINE_LEN = 1024,
	LINES_PER_S = 20,
};

static enum log_level threshold = LOG_LEVEL_INFO;

void log_set_level(enum log_level level)
{
	threshold = level;
}

bool log_wanted(enum log_level level)
{
	return level <= threshold;
}

void log_at(enum log_level level, const char *format, ...)
{
	char line[LINE_LEN];
	char escaped[ESCAPED_SIZE(LINE_LEN)];
	va_list arguments;

	if (!log_wanted(level))
		return;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	fprintf(stderr, "iwcmd: %s\n", escape_line(escaped, line));
}

bool log_within_rate(void)
{
	static uint64_t second;
	static unsigned int lines;
	const uint64_t now = clock_now_ns() / NS_PER_S;

	if (now != second) {
		if (lines > LINES_PER_S)
			log_info("%u lines about failed connections were left out",
			         lines - LINES_PER_S);
		second = now;
		lines = 0;
	}
	return ++lines <= LINES_PER_S;
}
