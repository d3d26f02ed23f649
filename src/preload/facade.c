/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A library that only depends on two others: the device, and then the stock libibverbs. So a
 * look-up on its handle finds our function if there is one, and else the stock one. See loader.c.
 */
#include <infiniband/verbs.h>

/* One function of each, or the linker would drop them. */
__attribute__((used)) static const struct {
	__typeof__(ibv_get_device_list) *ours;
	__typeof__(ibv_wc_status_str) *stock;
} needs = { ibv_get_device_list, ibv_wc_status_str };
