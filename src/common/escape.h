/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef COMMON_ESCAPE_H
#define COMMON_ESCAPE_H

#include <stddef.h>

#define ESCAPED_SIZE(len) ((len) * (sizeof("\\xff") - 1) + 1)

/*
 * Makes any bytes safe to print: a backslash, a double quote, and all but printable ASCII, become
 * \xNN. out needs ESCAPED_SIZE(len) bytes, and is returned.
 */
char *escape(char *out, const void *bytes, size_t len);

/* The same for a whole line, whose own quotes stay. */
char *escape_line(char *out, const char *line);

#endif
