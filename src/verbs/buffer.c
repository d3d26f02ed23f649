/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/buffer.h"

#include <stdlib.h>
#include <sys/mman.h>

struct buffer {
	const struct ibv_pd *pd;
	void *addr;
	size_t size;
};

void *buffer_alloc(struct ibv_pd *pd, size_t size, struct buffer **handle)
{
	void *const addr =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (addr == MAP_FAILED)
		return NULL;

	struct buffer *const buffer = malloc(sizeof(*buffer));
	if (!buffer) {
		munmap(addr, size);
		return fail_null(ENOMEM);
	}
	*buffer = (struct buffer){ pd, addr, size };
	*handle = buffer;
	return addr;
}

void buffer_free(struct buffer *buffer)
{
	munmap(buffer->addr, buffer->size);
	free(buffer);
}

int buffer_export(struct buffer *buffer)
{
	errno = ENODATA; /* it is not a dma-buf */
	return -1;
}

static bool is_in_its_buffer(const struct ibv_pd *pd, const struct mr_attributes *attributes)
{
	const struct buffer *const buffer = attributes->buffer;

	if (!buffer || buffer->pd != pd)
		return false;

	const uintptr_t offset = (uintptr_t)attributes->addr - (uintptr_t)buffer->addr;
	return offset <= buffer->size && attributes->length <= buffer->size - offset;
}

/* Returns 0 or an errno. */
static int check_attributes(const struct ibv_pd *pd, const struct mr_attributes *attributes)
{
	const uint64_t mask = attributes->mask;

	if ((mask & MR_ADDR) && (mask & (MR_FD | MR_FD_OFFSET)))
		return EINVAL;
	if (mask & ~(uint64_t)(MR_IOVA | MR_ADDR | MR_BUFFER))
		return EOPNOTSUPP;
	if (!(mask & MR_ADDR) || ((mask & MR_BUFFER) && !is_in_its_buffer(pd, attributes)))
		return EINVAL;
	return 0;
}

struct ibv_mr *mr_register(struct ibv_pd *pd, const struct mr_attributes *attributes)
{
	const int error = check_attributes(pd, attributes);

	if (error)
		return fail_null(error);
	return ibv_reg_mr_iova2(pd, attributes->addr, attributes->length,
	                        attributes->mask & MR_IOVA ? attributes->iova
	                                                   : (uintptr_t)attributes->addr,
	                        (unsigned int)attributes->access);
}

struct ibv_mr *buffer_register(struct ibv_pd *pd, struct buffer *buffer, void *addr, size_t length,
                               int access)
{
	const struct mr_attributes attributes = {
		.length = length,
		.access = access,
		.mask = MR_ADDR | MR_BUFFER,
		.addr = addr,
		.buffer = buffer,
	};

	return mr_register(pd, &attributes);
}
