/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/personality.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static bool is_roce;

static void read_environment(void)
{
	const char *const name = getenv("IWCM_AS");

	is_roce = name && strcmp(name, "roce") == 0;
}

bool device_is_roce(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_environment);
	return is_roce;
}
