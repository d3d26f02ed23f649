/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A shift is a thread that runs one busy relay for a while. Nobody else may touch the relay until
 * shift_end(), so it needs no lock. The thread stops by itself once the relay is no longer
 * steady, or else after a tenth of a second, so that another relay can have its place.
 */
#ifndef IWCMD_TLS_SHIFT_H
#define IWCMD_TLS_SHIFT_H

#include "iwcmd/tls/relay.h"

struct shift;

/* Returns NULL if it cannot have a thread, a descriptor or memory. */
struct shift *shift_start(struct relay *relay);

/* Becomes readable when the thread stops. */
int shift_fd(const struct shift *shift);

/* Stops the thread, which takes at most one relay_run(), and frees the shift. Run the relay next.
 */
void shift_end(struct shift *shift);

#endif
