/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A frame is sent before it arrives. With both ends in one process ThreadSanitizer has to be told
 * so: it follows neither a ring that is mapped twice nor a socket that came from the daemon.
 */
#ifndef DATAPATH_ORDERING_H
#define DATAPATH_ORDERING_H

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>

static char wire;
#define BEFORE_SENDING() __tsan_release(&wire)
#define AFTER_ARRIVAL() __tsan_acquire(&wire)
#else
#define BEFORE_SENDING() ((void)0)
#define AFTER_ARRIVAL() ((void)0)
#endif

#endif
