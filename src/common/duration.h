/* SPDX-License-Identifier: BSD-2-Clause */
/* The units of time that settings and options take. */
#ifndef COMMON_DURATION_H
#define COMMON_DURATION_H

#include <stdint.h>

/* The milliseconds in one of a unit such as "min", in either case. 0 if it is none. */
uint32_t duration_unit_ms(const char *unit);

#endif
