/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The verbs that newer releases of rdma-core have for buffers and their registration. The headers
 * that we are built with may or may not have them, so we bind names of our own to theirs.
 */
#ifndef VERBS_BUFFER_H
#define VERBS_BUFFER_H

#include "verbs/device.h"

struct buffer; /* struct ibv_buf, which is opaque */

/* enum ibv_mr_init_attr_mask */
enum mr_field {
	MR_IOVA = 1 << 0,
	MR_ADDR = 1 << 1,
	MR_FD = 1 << 2,
	MR_FD_OFFSET = 1 << 3,
	MR_DMA_HANDLE = 1 << 4,
	MR_BUFFER = 1 << 5,
};

/* struct ibv_mr_init_attr. An older caller's is shorter, so read only what the mask names. */
struct mr_attributes {
	size_t length;
	int access;
	uint64_t mask;
	uint64_t iova;
	void *addr;
	int fd;
	uint64_t fd_offset;
	void *dma_handle;
	struct buffer *buffer;
};

/* clang-format off */
void *buffer_alloc(struct ibv_pd *pd, size_t size, struct buffer **handle) __asm__("ibv_alloc_buf");
void buffer_free(struct buffer *buffer) __asm__("ibv_free_buf");
int buffer_export(struct buffer *buffer) __asm__("ibv_export_buf_dmabuf_fd");
struct ibv_mr *buffer_register(struct ibv_pd *pd, struct buffer *buffer, void *addr, size_t length,
                               int access) __asm__("ibv_reg_buf_mr");
struct ibv_mr *mr_register(struct ibv_pd *pd, const struct mr_attributes *attributes)
	__asm__("ibv_reg_mr_ex");
/* clang-format on */

#endif
