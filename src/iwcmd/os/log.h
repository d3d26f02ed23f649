/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Lines on standard error, with their priority if that is the journal. Whatever is not printable
 * ASCII is escaped.
 */
#ifndef IWCMD_OS_LOG_H
#define IWCMD_OS_LOG_H

#include <stdbool.h>

enum log_level {
	LOG_LEVEL_ERROR,
	LOG_LEVEL_INFO,
	LOG_LEVEL_DEBUG,
};

/* Call again when standard error has changed. */
void log_open(void);

void log_set_level(enum log_level level);
bool log_wanted(enum log_level level);
void log_at(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_error(...) log_at(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_info(...) log_at(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LOG_LEVEL_DEBUG, __VA_ARGS__)

/* Ask this before a line that a peer or client can cause. It allows so many in each second. */
bool log_within_rate(void);

#endif
