/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/output.h"

void assert_runs(struct process *process, const char *const arguments[], int status,
                 const char *text)
{
	ck_assert_msg(process_run(process, arguments) == status, "%.2000s", process->line);
	assert_says(*process, text);
}

static json_t *parse(const char *text)
{
	static json_t *value;

	json_decref(value);
	value = json_loads(text, 0, NULL);
	ck_assert_msg(value, "not JSON: %.2000s", text);
	return value;
}

json_t *expect_line(struct process *process, const char *event)
{
	ck_assert_ptr_nonnull(process_line(process));

	json_t *const object = parse(process->line);
	ck_assert_str_eq(text_of(object, "event"), event);
	return object;
}

json_t *json_from(const char *const arguments[])
{
	struct process process;

	ck_assert_msg(process_run(&process, arguments) == 0, "%.2000s", process.line);
	return parse(process.line);
}

const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

json_int_t number_of(const json_t *object, const char *key)
{
	ck_assert_msg(json_is_integer(json_object_get(object, key)), "%s is no number", key);
	return json_integer_value(json_object_get(object, key));
}
