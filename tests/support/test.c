/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/test.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct bytes hex(const char *text)
{
	struct bytes bytes = { 0 };

	while (*(text += strspn(text, " \n"))) {
		char *end;

		if (*text == 'Z') {
			bytes.len += strtoul(text + 2, &end, 10);
			text = end;
		} else {
			const char pair[] = { text[0], text[1], '\0' };

			bytes.data[bytes.len++] = (uint8_t)strtoul(pair, NULL, 16);
			text += 2;
		}
		if (bytes.len >= sizeof(bytes.data))
			ck_abort_msg("too many bytes in hex");
	}
	return bytes;
}

void assert_bytes(const void *actual, size_t len, const char *expected_hex)
{
	const struct bytes expected = hex(expected_hex);

	ck_assert_uint_eq(len, expected.len);
	ck_assert_mem_eq(actual, expected.data, len);
}

/* Check has no skipping, so its own TAP log is passed on with the skips marked. */
static void report(FILE *log)
{
	char line[8192];

	while (fgets(line, sizeof(line), log)) {
		const char *const skip = strstr(line, ": " SKIP_PREFIX);

		if (skip && strncmp(line, "not ok", 6) == 0)
			printf("%.*s # %s", (int)(skip - line - 4), line + 4, skip + 2);
		else
			fputs(line, stdout);
	}
}

int main(void)
{
	char path[] = "/tmp/iwcm-tap-XXXXXX";
	Suite *const suite = suite_create(program_invocation_short_name);
	TCase *const tests = tcase_create("all");

	tcase_set_timeout(tests, 60);
	add_tests(tests);
	suite_add_tcase(suite, tests);

	SRunner *const runner = srunner_create(suite);
	FILE *const log = fdopen(mkstemp(path), "re");
	if (!log)
		return EXIT_FAILURE;
	srunner_set_tap(runner, path);
	srunner_run_all(runner, CK_SILENT);
	srunner_free(runner);
	report(log);
	fclose(log);
	return remove(path);
}
