/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/json.h"

#include <err.h>

#include "iwcmctl/iwcmctl.h"

json_t *optional_number(uint64_t number)
{
	return number ? json_integer((json_int_t)number) : json_null();
}

void print_line(json_t *value)
{
	if (!value || json_dumpf(value, stdout, JSON_COMPACT) != 0)
		errx(EXIT_FAILED, "cannot write the output");
	putchar('\n');
	fflush(stdout);
	json_decref(value);
}

void merge(json_t *object, json_t *value)
{
	if (json_object_update_new(object, value) != 0)
		errx(EXIT_FAILED, "out of memory");
}

void append(json_t *array, json_t *value)
{
	if (json_array_append_new(array, value) != 0)
		errx(EXIT_FAILED, "out of memory");
}
