/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where the files of sysfs.h are kept: in a directory that only this user can enter. A tree never
 * changes, and is named for what it shows, so all processes that see the same device share one.
 */
#ifndef PRELOAD_TREE_H
#define PRELOAD_TREE_H

#include <limits.h>
#include <stdbool.h>

/* Gives the root of this process's tree, which it makes if need be. Returns false if it cannot. */
bool tree_find(char root[PATH_MAX]);

#endif
