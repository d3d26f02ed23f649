/* SPDX-License-Identifier: BSD-2-Clause */
/* Random numbers that a seed repeats on any machine. */
#ifndef TESTS_DICE_H
#define TESTS_DICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

/* POSIX fixes the algorithm of these. */
static inline void dice_seed(uint32_t seed)
{
	srand48(seed);
}

static inline uint32_t roll_32(void)
{
	return (uint32_t)mrand48();
}

/* From 0 to sides - 1. */
static inline uint32_t roll(uint32_t sides)
{
	return (uint32_t)((uint64_t)roll_32() * sides >> 32);
}

static inline bool one_in(uint32_t sides)
{
	return roll(sides) == 0;
}

static inline void roll_bytes(void *out, size_t len)
{
	for (size_t i = 0; i < len; i++)
		((uint8_t *)out)[i] = (uint8_t)roll(UINT8_MAX + 1);
}

#endif
