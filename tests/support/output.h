/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks on what a program prints. */
#ifndef TESTS_OUTPUT_H
#define TESTS_OUTPUT_H

#include <jansson.h>
#include <string.h>

#include "support/rig.h"

#define assert_says(process, text)                                                                 \
	ck_assert_msg(strstr((process).line, text), "no \"%s\" in: %.2000s", text, (process).line)

#define CTL(...) ARGS("iwcmctl", __VA_ARGS__)

/* It must exit with this status, and have printed this text. Its output stays in process->line. */
void assert_runs(struct process *process, const char *const arguments[], int status,
                 const char *text);

/* Each result lasts until the next call of either. */
json_t *expect_line(struct process *process, const char *event);
json_t *json_from(const char *const arguments[]);

const char *text_of(const json_t *object, const char *key);
json_int_t number_of(const json_t *object, const char *key);

#endif
