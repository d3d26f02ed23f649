/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/tally.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/escape.h"
#include "common/mistakes.h"
#include "iwcmctl/iwcmctl.h"

static char directory[] = "/tmp/iwcm-check-XXXXXX";
static char path[sizeof(directory) + sizeof("/XXXXXX")];
static FILE *file;
static struct error_tally tally;

/* A program may change its user, so anyone can write to it who has been told its name. */
void tally_open(void)
{
	if (!mkdtemp(directory) || chmod(directory, S_IRWXU | S_IXGRP | S_IXOTH) != 0)
		err(EXIT_FAILED, "cannot make a directory in /tmp");
	snprintf(path, sizeof(path), "%s/XXXXXX", directory);

	const int fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0 || fchmod(fd, S_IRUSR | S_IWUSR | S_IWGRP | S_IWOTH) != 0 ||
	    !(file = fdopen(fd, "r")) || setenv("IWCM_CHECK", path, true) != 0)
		err(EXIT_FAILED, "%s", path);
}

/* Copies what follows a marker, up to one of the ends. */
static char *text_after(const char *line, const char *marker, const char *ends)
{
	const char *const found = strstr(line, marker);
	const char *const start = found ? found + strlen(marker) : "unknown";
	const size_t len = strcspn(start, ends);
	char *const text = malloc(ESCAPED_SIZE(len));

	if (!text)
		err(EXIT_FAILED, NULL);
	return escape(text, start, len);
}

static void add_error(const char *line)
{
	const struct tallied finding = { text_after(line, ERROR_MARKER, ":\n"),
		                         text_after(line, PLACE_MARKER, "\n"), 1 };

	tally.errors++;
	for (size_t i = 0; i < tally.finding_count; i++) {
		if (strcmp(tally.findings[i].mistake, finding.mistake) == 0 &&
		    strcmp(tally.findings[i].place, finding.place) == 0) {
			tally.findings[i].count++;
			free(finding.mistake);
			free(finding.place);
			return;
		}
	}
	tally.findings = reallocarray(tally.findings, tally.finding_count + 1, sizeof(finding));
	if (!tally.findings)
		err(EXIT_FAILED, NULL);
	tally.findings[tally.finding_count++] = finding;
}

const struct error_tally *tally_read(void)
{
	char *line = NULL;
	size_t size = 0;

	if (!file)
		return &tally;
	clearerr(file);
	while (getline(&line, &size, file) > 0)
		add_error(line);
	free(line);
	return &tally;
}

void tally_remove(void)
{
	if (!file)
		return;
	unlink(path);
	rmdir(directory);
}
