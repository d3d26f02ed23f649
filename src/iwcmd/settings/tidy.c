/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/settings/tidy.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum {
	NO_BREAK_LEN = sizeof(NO_BREAK_SPACE) - 1,
};

static const char quotes[] = "\"'";

static bool is_no_break_space(const char *at)
{
	return strncmp(at, NO_BREAK_SPACE, NO_BREAK_LEN) == 0;
}

static char *trim(char *text)
{
	while (isspace((unsigned char)*text) || is_no_break_space(text))
		text += is_no_break_space(text) ? NO_BREAK_LEN : 1;
	for (size_t len = strlen(text); len > 0; text[len] = '\0') {
		if (isspace((unsigned char)text[len - 1]))
			len--;
		else if (len >= NO_BREAK_LEN && is_no_break_space(text + len - NO_BREAK_LEN))
			len -= NO_BREAK_LEN;
		else
			break;
	}
	return text;
}

char *tidy_path(char *text)
{
	text = trim(text);

	const size_t len = strlen(text);
	if (len < 2 || !strchr(quotes, *text) || text[len - 1] != *text)
		return text;
	text[len - 1] = '\0';
	return text + 1;
}

/* A quote that is never closed stays, and so is refused. */
char *tidy_words(char *text)
{
	for (char *at = text; *at; at++) {
		char *const closing = strchr(quotes, *at) ? strchr(at + 1, *at) : NULL;

		if (closing)
			*at = *closing = ' ';
		else if (is_no_break_space(at))
			memset(at, ' ', NO_BREAK_LEN);
	}
	return trim(text);
}
