/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/suppressions.h"

#include <err.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/escape.h"
#include "common/mistakes.h"
#include "iwcmctl/iwcmctl.h"

#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

enum {
	MAX_FILE_LEN = 32768, /* it has to fit in the environment */
	MAX_LINE_LEN = 200,
};

static void blank_out(char *text, const char *unwanted)
{
	while ((text = strstr(text, unwanted)))
		memset(text, ' ', strlen(unwanted));
}

static void read_whole(const char *path, char text[MAX_FILE_LEN + 1])
{
	FILE *const file = fopen(path, "re");
	const size_t len = file ? fread(text, 1, MAX_FILE_LEN + 1, file) : 0;

	if (!file || ferror(file))
		err(EXIT_FAILED, "--suppress: %s", path);
	fclose(file);
	if (len > MAX_FILE_LEN)
		errx(EXIT_USAGE, "%s is longer than %d bytes", path, MAX_FILE_LEN);
	if (memchr(text, '\0', len))
		errx(EXIT_USAGE, "%s has a zero byte; save it as UTF-8", path);
	text[len] = '\0';
	blank_out(text, BYTE_ORDER_MARK);
	blank_out(text, NO_BREAK_SPACE);
}

static bool names_a_mistake(const char *pattern)
{
	for (enum mistake mistake = 0; mistake < MISTAKE_COUNT; mistake++) {
		if (fnmatch(pattern, mistake_name(mistake), 0) == 0)
			return true;
	}
	return false;
}

/* A comment starts a line, or follows a blank. */
static void trim(char *line)
{
	size_t len = 0;

	while (line[len] && !(line[len] == '#' && (len == 0 || strchr(BLANKS, line[len - 1]))))
		len++;
	while (len > 0 && strchr(BLANKS, line[len - 1]))
		len--;
	line[len] = '\0';
}

static void add_line(FILE *out, const char *path, unsigned int number, char *line)
{
	char escaped[ESCAPED_SIZE(MAX_LINE_LEN)];
	char *place;

	trim(line);
	if (strlen(line) > MAX_LINE_LEN)
		errx(EXIT_USAGE, "%s:%u: the line is longer than %d bytes", path, number,
		     MAX_LINE_LEN);

	const char *const name = strtok_r(line, BLANKS, &place);
	if (!name)
		return;
	if (!names_a_mistake(name))
		errx(EXIT_USAGE, "%s:%u: there is no mistake \"%s\"; iwcmctl(1) lists them", path,
		     number, escape(escaped, name, strlen(name)));
	fprintf(out, "%s *%s*\n", name, place + strspn(place, BLANKS));
}

char *suppressions_read(const char *path)
{
	static char text[MAX_FILE_LEN + 1];
	unsigned int number = 0;
	char *patterns;
	size_t len;

	read_whole(path, text);

	FILE *const out = open_memstream(&patterns, &len);
	if (!out)
		err(EXIT_FAILED, NULL);
	for (char *rest = text; *rest;) {
		char *const line = rest;
		char *const end = line + strcspn(line, "\r\n");

		rest = end + (*end == '\r');
		rest += *rest == '\n';
		*end = '\0';
		add_line(out, path, ++number, line);
	}
	if (fclose(out) != 0)
		err(EXIT_FAILED, NULL);
	return patterns;
}
