/* SPDX-License-Identifier: BSD-2-Clause */
/* What kind of card the device presents itself as. Any thread may ask. */
#ifndef CONTROL_PERSONALITY_H
#define CONTROL_PERSONALITY_H

#include <stdbool.h>

/* Whether it is a RoCE v2 card and not an iWARP one. IWCM_AS decides, once for the process. */
bool device_is_roce(void);

#endif
