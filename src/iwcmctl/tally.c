/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/tally.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "iwcmctl/iwcmctl.h"

static char path[] = "/tmp/iwcm-check-XXXXXX";
static FILE *file;

void tally_open(void)
{
	const int fd = mkostemp(path, O_CLOEXEC);

	if (fd < 0 || !(file = fdopen(fd, "r")) || setenv("IWCM_CHECK", path, true) != 0)
		err(EXIT_FAILED, "cannot make a file in /tmp");
}

size_t tally_count(void)
{
	static size_t count;
	int byte;

	if (!file)
		return 0;
	clearerr(file);
	while ((byte = getc(file)) != EOF)
		count += byte == '\n';
	return count;
}

void tally_remove(void)
{
	if (file)
		unlink(path);
}
