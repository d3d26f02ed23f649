/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The lines of iwcmctl run -v and --trace. Each goes out in one write, and takes no lock and no
 * memory, so any thread may say one with any lock held. errno stays as it is.
 */
#ifndef TAP_SAY_H
#define TAP_SAY_H

#include <stdbool.h>
#include <stdint.h>

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

enum {
	PHRASE_LEN = 256,
};

/* What a line is about. Numbers that are 0 are left out. */
struct subject {
	uint64_t id_number;
	uint32_t qp_num;
	bool has_wr_id;
	uint64_t wr_id;
};

#define NO_SUBJECT ((struct subject){ 0 })

/* A part of a line, cut short if need be. */
struct phrase {
	char text[PHRASE_LEN];
};

PRINTF_LIKE(1) struct phrase phrase(const char *format, ...);

/* Whether IWCM_VERBOSE is set. */
bool say_is_on(void);

/* To standard error, if it is. */
PRINTF_LIKE(2) void say(struct subject subject, const char *format, ...);

/* For what has been asked for in another way. It also goes to copy_fd, unless that is -1. */
PRINTF_LIKE(3) void say_anyway(int copy_fd, struct subject subject, const char *format, ...);

/* The same as say() for a call that fails. Sets errno, and returns error. */
PRINTF_LIKE(3) int say_refusal(const char *call, int error, const char *format, ...);

/* Opens the file that a variable names, to add to it. Returns -1 if there is none, or it fails. */
int open_named_file(const char *variable);

/* Opens the file that IWCM_TRACE names, once. Returns whether there is one. */
bool trace_open(void);

/* To that file, if trace_open() has found one. */
PRINTF_LIKE(2) void trace(struct subject subject, const char *format, ...);
bool trace_is_on(void);

#endif
