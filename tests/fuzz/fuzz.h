/* SPDX-License-Identifier: BSD-2-Clause */
/* A fuzz target. libfuzzer.c drives it under scripts/fuzz, and replay.c under make check. */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/util.h"

/* What is left of an input. Past its end it reads as zeros. */
struct input {
	const uint8_t *bytes;
	size_t len;
};

/* Each target defines these two. The first returns NULL, or why the target cannot run here. */
const char *fuzz_prepare(void);
void fuzz_one(struct input input);

/* Numbers are big-endian, so that a corpus reads like a header. */
uint8_t take_u8(struct input *input);
uint16_t take_u16(struct input *input);
uint32_t take_u32(struct input *input);
void take_into(struct input *input, void *out, size_t len);

/* A 16-bit length and that many bytes, or as many as there are. */
struct input take_chunk(struct input *input);

/* A copy that ASan guards at both ends. The caller frees it. */
uint8_t *exact_copy(const void *bytes, size_t len);

#define require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

#endif
