/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon's settings: iwcmd.conf(5). Errors are logged here, with their place. */
#ifndef IWCMD_SETTINGS_H
#define IWCMD_SETTINGS_H

#include <stdio.h>

#include "cm/cm.h"
#include "iwcmd/log.h"

enum loopback_data {
	LOOPBACK_TCP,
};

struct config {
	struct cm_settings cm;
	uint32_t abi;
	uint32_t idle_ms;
	uint32_t first_send_wait_ms;
	uint32_t receive_wait_ms;
	uint32_t rtr_nudge_ms;
	uint32_t loopback_data; /* enum loopback_data */
	uint32_t log_level;     /* enum log_level */
};

void config_defaults(struct config *config);

/* Returns false if the file cannot be read or anything in it is wrong. */
bool config_read(struct config *config, const char *path);

/* Applies "section.key=value". */
bool config_override(struct config *config, const char *assignment);

/* Prints every setting, as a file that reads back the same. */
void config_print(const struct config *config, FILE *out);

#endif
