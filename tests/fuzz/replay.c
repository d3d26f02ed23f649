/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a target on each input of corpus/NAME.hex, and on damaged copies, without libFuzzer. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz/fuzz.h"
#include "support/dice.h"
#include "support/test.h"

enum {
	MAX_INPUTS = 64,
	DAMAGED_COPIES = 32,
	DAMAGED_BYTES = 2,
};

static char texts[MAX_INPUTS][8192];

/* Returns how many inputs there are. */
static int read_corpus(void)
{
	const char *const name = program_invocation_short_name;
	const char *const target = strncmp(name, "lt-", 3) == 0 ? name + 3 : name;
	char line[1024];
	size_t count = 0;

	snprintf(line, sizeof(line), "%s/tests/fuzz/corpus/%.*s.hex", TEST_SRCDIR,
	         (int)strcspn(target, "."), target);

	FILE *const file = fopen(line, "re");
	require(file);
	while (fgets(line, sizeof(line), file)) {
		const size_t used = strlen(texts[count]);

		require(used + strlen(line) < sizeof(texts[count]));
		if (*line == '\n')
			count += used > 0;
		else
			memcpy(texts[count] + used, line, strcspn(line, "#"));
		require(count < MAX_INPUTS);
	}
	fclose(file);
	count += *texts[count] != '\0';
	require(count > 0);
	return (int)count;
}

static void run(const struct bytes *bytes)
{
	uint8_t *const copy = exact_copy(bytes->data, bytes->len);

	fuzz_one((struct input){ copy, bytes->len });
	free(copy);
}

START_TEST(an_input_of_the_corpus_does_no_harm)
{
	const char *const obstacle = fuzz_prepare();
	const struct bytes original = hex(texts[_i]);

	if (obstacle)
		skip_test(obstacle);
	run(&original);
	dice_seed(_i);
	for (int copy = 0; copy < DAMAGED_COPIES; copy++) {
		struct bytes damaged = original;

		for (int i = 0; i < DAMAGED_BYTES; i++)
			damaged.data[roll(damaged.len)] ^= 1 << roll(8);
		run(&damaged);
	}
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, an_input_of_the_corpus_does_no_harm, 0, read_corpus());
}
