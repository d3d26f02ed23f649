/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/buffers.h"

#include <assert.h>
#include <string.h>

#include "common/copy.h"

static bool ends_in_word(const uint8_t *start, size_t len, size_t word_len)
{
	return len >= word_len && (uintptr_t)(start + len) % word_len == 0;
}

#define PLACE_WITH_LAST(type)                                                                      \
	do {                                                                                       \
		type word;                                                                         \
		len -= sizeof(word);                                                               \
		copy_payload(to, from, len);                                                       \
		memcpy(&word, from + len, sizeof(word));                                           \
		__atomic_store_n((type *)(void *)(to + len), word, __ATOMIC_RELEASE);              \
	} while (0)

void buffers_place(uint8_t *to, const uint8_t *from, size_t len)
{
	if (ends_in_word(to, len, sizeof(uint64_t)))
		PLACE_WITH_LAST(uint64_t);
	else if (ends_in_word(to, len, sizeof(uint32_t)))
		PLACE_WITH_LAST(uint32_t);
	else if (ends_in_word(to, len, sizeof(uint16_t)))
		PLACE_WITH_LAST(uint16_t);
	else
		PLACE_WITH_LAST(uint8_t);
}

#define TAKE_WORD(type)                                                                            \
	memcpy(&payload->word,                                                                     \
	       &(type){ __atomic_load_n((type *)(void *)memory, __ATOMIC_ACQUIRE) }, sizeof(type))

void buffers_offer(struct payload *payload, uint8_t *memory, uint32_t len)
{
	const bool is_aligned = ((uintptr_t)memory & (len - 1)) == 0;

	payload->count = 1;
	payload->len = len;
	payload->pieces[0] = (struct iovec){ &payload->word, len };
	if (is_aligned && len == sizeof(uint64_t))
		TAKE_WORD(uint64_t);
	else if (is_aligned && len == sizeof(uint32_t))
		TAKE_WORD(uint32_t);
	else if (is_aligned && len == sizeof(uint16_t))
		TAKE_WORD(uint16_t);
	else
		payload->pieces[0].iov_base = memory;
}

/* All of an entry is checked, so that a bad one fails whatever the message's size. */
static uint8_t *map_sge(const struct key_space *keys, const struct ibv_sge *sge, unsigned int right)
{
	uint8_t *memory = NULL;

	region_map(region_find(keys->regions, sge->lkey), keys->pd, sge, right, &memory);
	return memory;
}

/* Returns the number of pieces, or 0 if a key is refused. len is not 0. */
static uint32_t map_pieces(const struct key_space *keys, const struct wqe *wqe, uint32_t len,
                           unsigned int right, struct iovec pieces[MAX_SGE])
{
	uint32_t skip = wqe->done;
	uint32_t count = 0;

	assert(len <= wqe->len - wqe->done);
	for (const struct ibv_sge *sge = wqe->sges; len > 0; sge++) {
		if (skip >= sge->length) {
			skip -= sge->length;
			continue;
		}

		uint8_t *const memory = map_sge(keys, sge, right);
		const uint32_t run = MIN(len, sge->length - skip);
		if (!memory)
			return 0;
		pieces[count++] = (struct iovec){ memory + skip, run };
		len -= run;
		skip = 0;
	}
	return count;
}

bool buffers_gather(const struct key_space *keys, struct wqe *wqe, uint32_t len,
                    struct payload *payload)
{
	if (len == 0)
		return true;
	if (wqe->is_inline) {
		payload->pieces[0] = (struct iovec){ (uint8_t *)wqe->sges + wqe->done, len };
		payload->count = 1;
	} else {
		payload->count = map_pieces(keys, wqe, len, 0, payload->pieces);
		if (payload->count == 0)
			return false;
		if (payload->count == 1 && len <= sizeof(payload->word))
			buffers_offer(payload, payload->pieces[0].iov_base, len);
	}
	payload->len = len;
	wqe->done += len;
	return true;
}

bool buffers_map_sink(const struct key_space *keys, const struct wqe *wqe, struct payload *payload)
{
	payload->count = map_pieces(keys, wqe, wqe->len, IBV_ACCESS_LOCAL_WRITE, payload->pieces);
	payload->len = wqe->len;
	return payload->count > 0;
}

bool buffers_scatter(const struct key_space *keys, struct wqe *wqe, const uint8_t *from,
                     uint32_t len)
{
	struct iovec pieces[MAX_SGE];

	if (len == 0)
		return true;

	const uint32_t count = map_pieces(keys, wqe, len, IBV_ACCESS_LOCAL_WRITE, pieces);
	if (count == 0)
		return false;
	for (uint32_t i = 0; i < count; from += pieces[i++].iov_len)
		buffers_place(pieces[i].iov_base, from, pieces[i].iov_len);
	wqe->done += len;
	return true;
}
