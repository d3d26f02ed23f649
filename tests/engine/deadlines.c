/* SPDX-License-Identifier: BSD-2-Clause */
/* The heap that keeps the deadlines of many QPs, against a plain search. */
#include "engine/deadlines.h"

#include <stdlib.h>

#include "support/test.h"

enum {
	COUNT = 50,
};

START_TEST(the_first_is_always_the_earliest)
{
	struct deadlines deadlines = { 0 };
	struct deadline all[COUNT];
	unsigned int seed = 1;

	for (size_t i = 0; i < COUNT; i++) {
		all[i] = (struct deadline){ .due_ns = NEVER };
		ck_assert(deadlines_reserve(&deadlines, i + 1));
	}
	for (int step = 0; step < 10000; step++) {
		struct deadline *const first = deadlines_first(&deadlines);
		uint64_t earliest = NEVER;

		for (size_t i = 0; i < COUNT; i++)
			earliest = MIN(earliest, all[i].due_ns);
		ck_assert_uint_eq(first ? first->due_ns : NEVER, earliest);
		if (first && rand_r(&seed) % 3 == 0)
			deadlines_set(&deadlines, first, NEVER);
		else
			deadlines_set(&deadlines, &all[rand_r(&seed) % COUNT],
			              rand_r(&seed) % 5 ? (uint64_t)rand_r(&seed) % 100 : NEVER);
	}
	free(deadlines.heap);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, the_first_is_always_the_earliest);
}
