/* SPDX-License-Identifier: BSD-2-Clause */
#include "tap/tools.h"

#include <stdlib.h>

#include "tap/faults.h"
#include "tap/findings.h"

enum {
	DECIMAL = 10,
};

struct lock tools_lock = LOCK_INITIALIZER;
atomic_bool tools_watch_calls;

static struct tools chosen;

static const char *value_of(const char *variable)
{
	const char *const value = secure_getenv(variable);

	return value && *value ? value : NULL;
}

static uint64_t number_of(const char *variable)
{
	return value_of(variable) ? strtoull(value_of(variable), NULL, DECIMAL) : 0;
}

static void read_environment(void)
{
	chosen = (struct tools){ .checks = value_of("IWCM_CHECK"),
		                 .is_strict = value_of("IWCM_STRICT"),
		                 .captures = value_of("IWCM_CAPTURE"),
		                 .seed = number_of("IWCM_STRICT"),
		                 .memlock_kib = number_of("IWCM_MEMLOCK") };
	if (chosen.checks)
		findings_open();
	if (chosen.checks || chosen.is_strict)
		tools_watch_calls = true;
}

const struct tools *tools(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_environment);
	return &chosen;
}

SLOW_PATH int tools_meet_call(enum iwcm_call call, const void *caller)
{
	if (tools()->checks && call != IWCM_CALL_POLL_CQ)
		place_enter(caller);
	return faults_meet_call(call);
}
