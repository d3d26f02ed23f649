/* SPDX-License-Identifier: BSD-2-Clause */
/* Copying payloads, which come to lie at every alignment in turn. */
#ifndef COMMON_COPY_H
#define COMMON_COPY_H

#include <stdint.h>
#include <string.h>

#define COPY_WORD sizeof(uint64_t)

/* For one to four words, such as a header, where a call would cost more than the copy. */
static inline void copy_small(uint8_t *to, const uint8_t *from, size_t len)
{
	memcpy(to, from, COPY_WORD);
	if (len > 2 * COPY_WORD) {
		memcpy(to + COPY_WORD, from + COPY_WORD, COPY_WORD);
		memcpy(to + len - 2 * COPY_WORD, from + len - 2 * COPY_WORD, COPY_WORD);
	}
	if (len > COPY_WORD)
		memcpy(to + len - COPY_WORD, from + len - COPY_WORD, COPY_WORD);
}

/*
 * Above 2 KiB, glibc copies with "rep movsb". On AMD's Zen 3 that is 20 times slower if the target
 * is 1 to 31 bytes further into its page than the source. So this stays at that size, and calls
 * memmove(), since the compiler would inline such a memcpy() as a string instruction too.
 */
static inline void copy_payload(uint8_t *to, const uint8_t *from, size_t len)
{
	const size_t step = 2048;

	if (len >= COPY_WORD && len <= 4 * COPY_WORD) {
		copy_small(to, from, len);
		return;
	}
	for (; len > step; len -= step, to += step, from += step)
		memmove(to, from, step);
	memmove(to, from, len);
}

#endif
