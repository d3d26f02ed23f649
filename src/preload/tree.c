/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Nothing is remembered between calls, so a fork, a change of user and a cleaned /tmp need no care.
 * Nor does anybody know when a tree's last reader has gone. So each serves for one period of the
 * clock, and whoever makes a tree removes those that are well past theirs.
 */
#include "preload/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <isa-l/crc64.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/lock.h"
#include "control/gids.h"
#include "control/personality.h"
#include "libiwcm/locate.h"
#include "preload/sysfs.h"

#define TREE_PREFIX "sysfs-"

enum {
	PERIOD_S = 3600,
	LIFE_S = 2 * PERIOD_S, /* a reader may have a directory open as its period ends */
	WALK_DESCRIPTORS = 4,
};

/* Beside the socket of the user's own daemon. */
static bool find_usual_home(char home[PATH_MAX])
{
	if (own_socket_path(home, true) != 0)
		return false;
	*strrchr(home, '/') = '\0';
	return true;
}

/* For where /tmp is read-only, or somebody else has taken our name there. */
static bool find_spare_home(char home[PATH_MAX])
{
	struct stat status;

	snprintf(home, PATH_MAX, "/dev/shm/iwcm-%u", geteuid());
	mkdir(home, S_IRWXU);
	return lstat(home, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
	       !(status.st_mode & (S_IRWXG | S_IRWXO));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	remove(path);
	return 0;
}

static void remove_tree(const char *root)
{
	nftw(root, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* This also takes the drafts of processes that were killed. */
static void remove_old_trees(const char *home, time_t now)
{
	DIR *const directory = opendir(home);
	char root[PATH_MAX];
	struct stat status;

	if (!directory)
		return;
	for (const struct dirent *entry; (entry = readdir(directory));) {
		if (strncmp(entry->d_name, TREE_PREFIX, strlen(TREE_PREFIX)) == 0 &&
		    snprintf(root, sizeof(root), "%s/%s", home, entry->d_name) < PATH_MAX &&
		    lstat(root, &status) == 0 && status.st_mtime < now - LIFE_S)
			remove_tree(root);
	}
	closedir(directory);
}

/* The rename shows a tree whole or not at all. Of several that race, one wins. */
static void make_tree(const char *home, const char *root, const struct gid_table *gids,
                      const struct ibv_port_attr *port)
{
	char draft[PATH_MAX];

	if (snprintf(draft, sizeof(draft), "%s/" TREE_PREFIX "XXXXXX", home) >= PATH_MAX ||
	    !mkdtemp(draft))
		return;
	if (!sysfs_write(draft, gids, port) || rename(draft, root) != 0)
		remove_tree(draft);
}

static bool find_in(const char *home, char root[PATH_MAX])
{
	const struct gid_table *const gids = gid_table();
	const struct ibv_port_attr port = port_attributes();
	const uint64_t digest = crc64_ecma_refl_base(port.state, (const uint8_t *)gids->entries,
	                                             gids->count * sizeof(gids->entries[0]));
	const time_t now = time(NULL);
	struct stat status;

	if (snprintf(root, PATH_MAX, "%s/" TREE_PREFIX PACKAGE_VERSION "-%s-%016" PRIx64 "-%jd",
	             home, device_is_roce() ? "roce" : "iwarp", digest,
	             (intmax_t)(now / PERIOD_S)) >= PATH_MAX)
		return false;
	if (lstat(root, &status) == 0)
		return true;
	remove_old_trees(home, now);
	make_tree(home, root, gids, &port);
	return lstat(root, &status) == 0;
}

bool tree_find(char root[PATH_MAX])
{
	/* Our own calls pass the hooks, and XDG_RUNTIME_DIR could lead them back here. */
	static _Thread_local volatile bool is_inside;
	char home[PATH_MAX];

	if (is_inside)
		return false;

	const struct cancel_mode mode = cancel_forbid();
	is_inside = true;
	tsan_hide();
	gids_prepare();

	const bool found = (find_usual_home(home) && find_in(home, root)) ||
	                   (find_spare_home(home) && find_in(home, root));
	tsan_unhide();
	is_inside = false;
	cancel_allow(mode);
	return found;
}
