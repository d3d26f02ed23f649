/* SPDX-License-Identifier: BSD-2-Clause */
/* Big-endian integers at any alignment. */
#ifndef COMMON_BYTES_H
#define COMMON_BYTES_H

#include <stdint.h>

static inline uint16_t get_be16(const uint8_t *in)
{
	return (uint16_t)(in[0] << 8 | in[1]);
}

static inline uint32_t get_be32(const uint8_t *in)
{
	return (uint32_t)get_be16(in) << 16 | get_be16(in + 2);
}

static inline uint64_t get_be64(const uint8_t *in)
{
	return (uint64_t)get_be32(in) << 32 | get_be32(in + 4);
}

static inline void put_be16(uint8_t *out, uint16_t value)
{
	out[0] = (uint8_t)(value >> 8);
	out[1] = (uint8_t)value;
}

static inline void put_be32(uint8_t *out, uint32_t value)
{
	put_be16(out, (uint16_t)(value >> 16));
	put_be16(out + 2, (uint16_t)value);
}

static inline void put_be64(uint8_t *out, uint64_t value)
{
	put_be32(out, (uint32_t)(value >> 32));
	put_be32(out + 4, (uint32_t)value);
}

#endif
