/* SPDX-License-Identifier: BSD-2-Clause */
/* What iwcmctl's commands share. */
#ifndef IWCMCTL_IWCMCTL_H
#define IWCMCTL_IWCMCTL_H

#include <iwcm/iwcm.h>
#include <limits.h>
#include <stdbool.h>

enum exit_status {
	EXIT_OK = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_REJECTED = 3,
	EXIT_UNREACHABLE = 4,
	EXIT_NO_DAEMON = 5,
	EXIT_CANNOT_RUN = 126, /* these two are the shell's */
	EXIT_NOT_FOUND = 127,
};

struct options {
	const char *socket;
	bool json;
	bool reject;
	uint32_t count; /* 0: no limit */
	uint32_t timeout_ms;
	uint32_t hold_ms;
	bool has_hold;
	size_t private_data_len;
	uint8_t private_data[IWCM_MAX_PRIVATE_DATA];
	char **operands; /* ends with NULL */
};

typedef enum exit_status command_fn(const struct options *options);

command_fn command_run, command_listen, command_connect, command_list;

/* Exits with EXIT_NO_DAEMON, and a message, rather than fail. */
struct iwcm_channel *open_channel(const struct options *options, bool may_start);

/* The place of another installed file, given relative to our own directory. Exits on failure. */
void find_installed(const char *relative, char path[PATH_MAX]);

#endif
