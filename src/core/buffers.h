/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Moving bytes out of and into a program's buffers. An aligned word of 2, 4 or 8 bytes is read and
 * written in one piece, as a card does it.
 */
#ifndef CORE_BUFFERS_H
#define CORE_BUFFERS_H

#include "core/wq.h"

/* Whose keys a WQE names. */
struct key_space {
	const struct region_table *regions;
	const void *pd;
};

/*
 * Both work on the next len bytes of a WQE, which must have that many left, and advance it. If a
 * key does not allow that, they return false with nothing done.
 */
bool buffers_gather(const struct key_space *keys, struct wqe *wqe, uint32_t len,
                    struct payload *payload);
bool buffers_scatter(const struct key_space *keys, struct wqe *wqe, const uint8_t *from,
                     uint32_t len);

/* Finds all the memory that a WQE would scatter into, and does not advance it. */
bool buffers_map_sink(const struct key_space *keys, const struct wqe *wqe, struct payload *payload);

/* Makes a payload of len bytes, which is not 0. */
void buffers_offer(struct payload *payload, uint8_t *memory, uint32_t len);

/* Programs spin on a message's last byte or word, so that lands last. len is not 0. */
void buffers_place(uint8_t *to, const uint8_t *from, size_t len);

#endif
