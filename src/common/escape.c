/* SPDX-License-Identifier: BSD-2-Clause */
#include "common/escape.h"

#include <stdio.h>

char *escape(char *out, const void *bytes, size_t len)
{
	const unsigned char *const in = bytes;
	char *end = out;

	for (size_t i = 0; i < len; i++) {
		if (in[i] >= ' ' && in[i] <= '~' && in[i] != '\\')
			*end++ = (char)in[i];
		else
			end += snprintf(end, ESCAPED_SIZE(1), "\\x%02x", in[i]);
	}
	*end = '\0';
	return out;
}
