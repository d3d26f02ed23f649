/* SPDX-License-Identifier: BSD-2-Clause */
#include "common/duration.h"

#include <strings.h>

#include "common/util.h"

enum {
	MS_PER_MINUTE = 60 * MS_PER_S,
	MS_PER_HOUR = 60 * MS_PER_MINUTE,
};

uint32_t duration_unit_ms(const char *unit)
{
	static const struct {
		const char *name;
		uint32_t ms;
	} units[] = {
		{ "ms", 1 },          { "s", MS_PER_S },
		{ "sec", MS_PER_S },  { "min", MS_PER_MINUTE },
		{ "h", MS_PER_HOUR },
	};

	for (size_t i = 0; i < ARRAY_LEN(units); i++) {
		if (strcasecmp(unit, units[i].name) == 0)
			return units[i].ms;
	}
	return 0;
}
