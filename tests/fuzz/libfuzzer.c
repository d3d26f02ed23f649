/* SPDX-License-Identifier: BSD-2-Clause */
/* A target's entry points for libFuzzer. */
#include <stdio.h>
#include <stdlib.h>

#include "fuzz/fuzz.h"

enum {
	EXIT_SKIPPED = 99, /* libFuzzer has 77 for a crash */
};

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len);

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	const char *const obstacle = fuzz_prepare();

	if (!obstacle)
		return 0;
	fprintf(stderr, "skipped: %s\n", obstacle);
	exit(EXIT_SKIPPED);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
	fuzz_one((struct input){ bytes, len });
	return 0;
}
