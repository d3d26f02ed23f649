/* SPDX-License-Identifier: BSD-2-Clause */
/* Making many connections on the channels of channels.h, and what they cost a process. */
#ifndef TESTS_LOAD_H
#define TESTS_LOAD_H

#include "support/channels.h"

/* Like expect() and dial(), without that record. The first closes any socket that comes. */
struct iwcm_event next(struct iwcm_channel *channel, enum iwcm_event_type type);
void dial_quietly(void);

/* Skips the test unless a process can have this many, and lets this one have them. */
void need_descriptors(unsigned int count);

long resident_kib(pid_t pid);

/* Adds a line to the test's log. */
void report_figure(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
