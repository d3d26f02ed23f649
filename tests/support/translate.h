/* SPDX-License-Identifier: BSD-2-Clause */
/* DDP segments into native frames, so that a test can say one thing over both carriers. */
#ifndef TESTS_TRANSLATE_H
#define TESTS_TRANSLATE_H

#include "support/test.h"

/* Returns false if no native frame says the same. The MSN is dropped. */
bool translate(const uint8_t *segment, size_t len, struct bytes *frame);

#endif
