/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection domains and memory regions. */
#ifndef VERBS_MEMORY_H
#define VERBS_MEMORY_H

#include "verbs/device.h"

/* A domain cannot be deallocated while it is held. */
void pd_hold(struct ibv_pd *pd);
void pd_release(struct ibv_pd *pd);

/* What keys are checked against, for the objects that are made in this domain. */
const void *pd_protection(const struct ibv_pd *pd);

/*
 * Lets a domain be deallocated with regions left in it, which no QP can reach then. No iWARP card
 * connects by hand, so programs have never run their clean-up for that, and perftest's forgets one.
 */
void pd_forgive_regions(struct ibv_pd *pd);

#endif
