/* SPDX-License-Identifier: BSD-2-Clause */
/* The paths at which programs look for an RDMA device, and the real files that stand for them. */
#ifndef PRELOAD_VIEW_H
#define PRELOAD_VIEW_H

#include <limits.h>
#include <stdbool.h>

/* Whether path, which may be NULL, begins with one of our directories. It only compares bytes. */
bool view_covers(const char *path);

/* The rest are for a path that is covered. */

/*
 * Returns what to give the kernel in its place, which may be in buffer. That is path itself if
 * there can be no tree. errno is kept.
 */
const char *view_translate(const char *path, char buffer[PATH_MAX]);

/* Whether it names a file of the tree, and so neither a device nor something beyond a "..". */
bool view_is_read_only(const char *path);

/* realpath(3), with resolve as the real one. The result is a path as programs know it. */
char *view_resolve(const char *path, char *resolved, char *(*resolve)(const char *, char *));

#endif
