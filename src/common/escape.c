/* SPDX-License-Identifier: BSD-2-Clause */
#include "common/escape.h"

#include <stdio.h>
#include <string.h>

static char *escape_with(char *out, const void *bytes, size_t len, char quote)
{
	const unsigned char *const in = bytes;
	char *end = out;

	for (size_t i = 0; i < len; i++) {
		if (in[i] >= ' ' && in[i] <= '~' && in[i] != '\\' && in[i] != (unsigned char)quote)
			*end++ = (char)in[i];
		else
			end += snprintf(end, ESCAPED_SIZE(1), "\\x%02x", in[i]);
	}
	*end = '\0';
	return out;
}

char *escape(char *out, const void *bytes, size_t len)
{
	return escape_with(out, bytes, len, '"');
}

char *escape_line(char *out, const char *line)
{
	return escape_with(out, line, strlen(line), '\0');
}
