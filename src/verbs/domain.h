/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection domains, the parent domains that stand in for them, and thread domains. */
#ifndef VERBS_DOMAIN_H
#define VERBS_DOMAIN_H

#include "verbs/device.h"

/* A domain cannot be deallocated while it is held. */
void pd_hold(struct ibv_pd *pd);
void pd_release(struct ibv_pd *pd);

/* The same for a region or a window, which may be forgiven. The last to put a domain frees it. */
void pd_get(struct ibv_pd *pd);
void pd_put(struct ibv_pd *pd);

/* What keys are checked against, for the objects that are made in this domain. */
const void *pd_protection(const struct ibv_pd *pd);

bool pd_is_parent_domain(const struct ibv_pd *pd);

/*
 * Lets a domain be deallocated with regions left in it, which no QP can reach then. No iWARP card
 * connects by hand, so programs have never run their clean-up for that, and perftest's forgets one.
 */
void pd_forgive_regions(struct ibv_pd *pd);

/* For the device's operations. */
struct ibv_pd *verbs_alloc_parent_domain(struct ibv_context *context,
                                         struct ibv_parent_domain_init_attr *attr);
struct ibv_td *verbs_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr);
int verbs_dealloc_td(struct ibv_td *td);

#endif
