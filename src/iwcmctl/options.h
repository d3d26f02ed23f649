/* SPDX-License-Identifier: BSD-2-Clause */
/* The options of all commands. Each command names the set that it takes. */
#ifndef IWCMCTL_OPTIONS_H
#define IWCMCTL_OPTIONS_H

#include <stdio.h>

#include "iwcmctl/iwcmctl.h"

enum option_group {
	OPTIONS_COMMON = 1 << 0,
	OPTIONS_RUN = 1 << 1,
	OPTIONS_LISTEN = 1 << 2,
	OPTIONS_CONNECT = 1 << 3,
	OPTIONS_LIST = 1 << 4,
	OPTIONS_STATS = 1 << 5,
	OPTIONS_DISCONNECT = 1 << 6,
	OPTIONS_FAULT = 1 << 7,
	OPTIONS_WAIT = 1 << 8,
	OPTIONS_OBJECTS = 1 << 9,
};

enum option_result {
	OPTIONS_TAKEN,
	OPTIONS_WANT_HELP,
	OPTIONS_WRONG,
};

void options_init(struct options *options);

/* Takes the common options and those of group, and sets options->operands. argv[0] is skipped. */
enum option_result options_take(struct options *options, enum option_group group,
                                bool stop_at_operand, char **argv);

/* Describes the options of one group. */
void options_describe(enum option_group group, FILE *out);

#endif
