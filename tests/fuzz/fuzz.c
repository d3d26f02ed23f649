/* SPDX-License-Identifier: BSD-2-Clause */
#include "fuzz/fuzz.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct input take(struct input *input, size_t len)
{
	const struct input front = { input->bytes, MIN(len, input->len) };

	input->bytes += front.len;
	input->len -= front.len;
	return front;
}

uint8_t take_u8(struct input *input)
{
	return input->len > 0 ? *take(input, 1).bytes : 0;
}

uint16_t take_u16(struct input *input)
{
	const uint16_t high = take_u8(input);

	return high << 8 | take_u8(input);
}

uint32_t take_u32(struct input *input)
{
	const uint32_t high = take_u16(input);

	return high << 16 | take_u16(input);
}

void take_into(struct input *input, void *out, size_t len)
{
	const struct input front = take(input, len);

	memset(mempcpy(out, front.bytes, front.len), 0, len - front.len);
}

struct input take_chunk(struct input *input)
{
	return take(input, take_u16(input));
}

uint8_t *exact_copy(const void *bytes, size_t len)
{
	uint8_t *const copy = malloc(MAX(len, 1));

	require(copy);
	return memcpy(copy, bytes, len);
}

void fuzz_fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: not true: %s (errno is %d)\n", file, line, condition, errno);
	abort();
}
