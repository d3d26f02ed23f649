/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef COMMON_ESCAPE_H
#define COMMON_ESCAPE_H

#include <stddef.h>

#define ESCAPED_SIZE(len) ((len) * (sizeof("\\xff") - 1) + 1)

/*
 * Makes any bytes safe to print: a backslash, and all but printable ASCII, become \xNN.
 * out needs ESCAPED_SIZE(len) bytes, and is returned.
 */
char *escape(char *out, const void *bytes, size_t len);

#endif
