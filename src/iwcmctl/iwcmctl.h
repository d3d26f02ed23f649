/* SPDX-License-Identifier: BSD-2-Clause */
/* What iwcmctl's commands share. */
#ifndef IWCMCTL_IWCMCTL_H
#define IWCMCTL_IWCMCTL_H

#include <iwcm/inspect.h>
#include <limits.h>
#include <stdbool.h>

enum exit_status {
	EXIT_OK = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_REJECTED = 3,
	EXIT_UNREACHABLE = 4,
	EXIT_NO_DAEMON = 5,
	EXIT_MISTAKES = 6,
	EXIT_CANNOT_RUN = 126, /* these two are the shell's */
	EXIT_NOT_FOUND = 127,
};

enum {
	MAX_SETTINGS = 63, /* the daemon takes one more, which is ours */
};

/* The options that a fault can have. */
enum fault_option {
	FAULT_COUNT = 1 << 0,
	FAULT_PRIVATE_DATA = 1 << 1,
	FAULT_AFTER = 1 << 2,
	FAULT_FOR = 1 << 3,
	FAULT_STATUS = 1 << 4,
	FAULT_OPCODE = 1 << 5,
	FAULT_MIN_SIZE = 1 << 6,
	FAULT_PLACED = 1 << 7,
	FAULT_SKIP = 1 << 8,
	FAULT_NAME = 1 << 9,
	FAULT_ERRNO = 1 << 10,
};

struct options {
	const char *socket;
	bool json;
	bool verbose;
	const char *personality; /* not yet checked; NULL if it was not given */
	const char *trace;
	const char *capture;
	bool checks;
	const char *suppressions;
	bool is_strict;
	uint64_t seed;
	uint64_t memlock_kib; /* 0 if it was not given */
	bool is_private;
	const char *settings[MAX_SETTINGS];
	size_t setting_count;
	const char *rules[IWCM_MAX_FAULTS];
	size_t rule_count;
	bool closed;
	bool reject;
	bool reset;
	bool prometheus;
	bool probe;
	bool has_depths;
	struct iwcm_conn_param offer; /* all but the private data */
	uint32_t states;              /* a bit for each enum iwcm_state to list; 0 for all */
	uint32_t pid;                 /* 0: any */
	uint16_t port;                /* 0: any */
	unsigned int fault_options;   /* enum fault_option: those that were given */
	struct iwcm_fault fault; /* what they have set, but for the count and the private data */
	uint32_t count;          /* 0: no limit */
	uint32_t hold_ms;
	bool has_hold;
	bool has_private_data;
	size_t private_data_len;
	uint8_t private_data[IWCM_MAX_PRIVATE_DATA];
	char **operands; /* ends with NULL */
};

typedef enum exit_status command_fn(const struct options *options);

command_fn command_run, command_env, command_wait, command_status, command_listen, command_connect,
	command_list, command_show, command_monitor, command_stats, command_disconnect,
	command_objects, command_fault, command_selftest;

/* Exits with EXIT_NO_DAEMON, and a message, rather than fail. */
struct iwcm_channel *open_channel(const struct options *options, bool may_start);

/* The ids that pass the filters in the options, in an array for the caller to free. */
struct iwcm_id_info *fetch_ids(struct iwcm_channel *channel, const struct options *filter,
                               size_t *count);

/* Exits after a library call has failed. */
_Noreturn void fail_call(const char *what);

/* The same for a call that an earlier release's daemon does not know. */
_Noreturn void fail_new_call(const char *what);

/* The same for a call that gives EDQUOT at this limit. */
_Noreturn void fail_limited_call(const char *what, enum iwcm_reason limit);

/* The place of another installed file, given relative to our own directory. Exits on failure. */
void find_installed(const char *relative, char path[PATH_MAX]);

#endif
