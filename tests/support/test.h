/* SPDX-License-Identifier: BSD-2-Clause */
/* What every test program has: Check, a main() that speaks TAP, and hex for expected bytes. */
#ifndef TESTS_TEST_H
#define TESTS_TEST_H

#include <check.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/util.h"

/* Each program defines this. */
void add_tests(TCase *tests);

/* Adds one run of a test for each row of a table, whose index is _i. */
#define add_table_test(tests, test, table)                                                         \
	tcase_add_loop_test(tests, test, 0, (int)ARRAY_LEN(table))

/* Ends the test, which is reported and counted as skipped. */
#define SKIP_PREFIX "SKIP "
#define skip_test(why) ck_abort_msg(SKIP_PREFIX "%s", why)

struct bytes {
	size_t len;
	uint8_t data[2048];
};

/* Pairs of hex digits; "Z*n" is n zero bytes, and spaces are ignored. */
struct bytes hex(const char *text);

void assert_bytes(const void *actual, size_t len, const char *expected_hex);

#define REQUEST_KEY "4d504120494420526571204672616d65"
#define REPLY_KEY "4d504120494420526570204672616d65"

#endif
