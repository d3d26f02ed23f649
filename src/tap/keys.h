/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What is wrong with a key, or with a range under it. The answers are predicates, to follow a
 * description of the access: "ends 96 bytes past its region of 4000". They are empty if nothing is
 * wrong. Call these only where the core could look the key up.
 */
#ifndef TAP_KEYS_H
#define TAP_KEYS_H

#include "core/qp.h"
#include "tap/say.h"

/* Remembers a key for a while, so that its use can be told from that of one that never was. */
void keys_note_removal(uint32_t key);

struct phrase diagnose_local_access(const struct key_space *keys, uint32_t key, uint64_t address,
                                    uint64_t len, unsigned int rights);
struct phrase diagnose_peers_access(const struct qp *qp, const struct ibv_sge *range,
                                    unsigned int right);

#endif
