/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon's settings: iwcmd.conf(5). Errors are logged here, with their place. */
#ifndef IWCMD_SETTINGS_SETTINGS_H
#define IWCMD_SETTINGS_SETTINGS_H

#include <limits.h>
#include <stdio.h>

#include "cm/cm.h"
#include "iwcmd/os/log.h"
#include "iwcmd/settings/value.h"

#define SYSTEM_CONFIG SYSCONFDIR "/iwcmd.conf"

enum {
	MAX_OVERRIDES = 64,
};

enum reach {
	REACH_NETWORK,
	REACH_HOST,
};

struct tls_settings {
	struct list ports;
	bool by_hand;
	struct list peers;
	char certificate[VALUE_PATH_SIZE];
	char key[VALUE_PATH_SIZE];
	char authority[VALUE_PATH_SIZE];
	char crl[VALUE_PATH_SIZE];
	uint32_t key_update_ms;
	struct list names; /* empty: the peer's address */
	struct list users;
};

/* What each user may hold only so much of: the [limits] of iwcmd.conf(5). */
enum quota {
	QUOTA_LINKS,
	QUOTA_IDS,
	QUOTA_UNREAD,
	QUOTA_LEASES,
	QUOTA_MONITORS,
	QUOTA_IDLE_IDS,
	QUOTA_COUNT,
};

struct config {
	char path[PATH_MAX]; /* of the file that was read, or empty */
	struct cm_settings cm;
	struct tls_settings tls;
	uint32_t user_limits[QUOTA_COUNT];
	uint32_t total_links;
	uint32_t total_ids;
	uint32_t half_open_limit;
	uint32_t abi;
	uint32_t idle_ms;
	uint32_t keepalive_ms;
	uint32_t first_send_wait_ms;
	uint32_t receive_wait_ms;
	uint32_t rtr_nudge_ms;
	uint32_t fpdu_size; /* enum iwcm_fpdus */
	bool crc_copy;
	bool portmap;
	bool multipath;
	bool direct;
	uint32_t reach; /* enum reach */
	uint32_t datagram_idle_ms;
	uint32_t log_level; /* enum log_level */
};

/* Where the settings come from, at the start and at each reload. */
struct config_source {
	const char *path; /* NULL: the usual file, if there is one */
	bool prefer_users_file;
	const char *overrides[MAX_OVERRIDES]; /* "section.key=value" */
	size_t override_count;
	bool verbose;
};

/*
 * Returns false if the file cannot be read or anything is wrong. last_path is that of the settings
 * in force, or empty. It is read again, so a file that has gone is an error and not the defaults.
 */
bool config_load(struct config *config, const struct config_source *source, const char *last_path);

/* Prints every setting, as a file that reads back the same. */
void config_print(const struct config *config, FILE *out);

#endif
