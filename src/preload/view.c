/* SPDX-License-Identifier: BSD-2-Clause */
#include "preload/view.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "preload/sysfs.h"
#include "preload/tree.h"
#include "ucma/ucma.h"
#include "verbs/device.h"

static bool is_under(const char *path, const char *directory)
{
	const size_t len = strlen(directory);

	return strncmp(path, directory, len) == 0 && (path[len] == '/' || path[len] == '\0');
}

/* The length of the directory of ours that path begins with, or 0. */
static size_t covered_len(const char *path)
{
	if (is_under(path, DEVICE_CLASS))
		return strlen(DEVICE_CLASS);
	if (is_under(path, DEVICE_VERBS_CLASS))
		return strlen(DEVICE_VERBS_CLASS);
	return is_under(path, NODE_DIRECTORY) ? strlen(NODE_DIRECTORY) : 0;
}

bool view_covers(const char *path)
{
	return path && path[0] == '/' && (path[1] == 's' || path[1] == 'd') &&
	       covered_len(path) > 0;
}

/* Returns what follows the ".." by which a relative path leaves its directory, or NULL. */
static const char *find_exit(const char *at)
{
	for (int depth = 0; *(at += strspn(at, "/"));) {
		const size_t len = strcspn(at, "/");

		if (is_under(at, ".."))
			depth--;
		else if (!is_under(at, "."))
			depth++;
		at += len;
		if (depth < 0)
			return at;
	}
	return NULL;
}

/* Copies path, but takes out each detour through our directories, which the kernel lacks. */
static bool straighten(const char *path, char straight[PATH_MAX])
{
	if (snprintf(straight, PATH_MAX, "%s", path) >= PATH_MAX)
		return false;
	for (size_t len; (len = covered_len(straight)) > 0;) {
		const char *const rest = find_exit(straight + len);

		if (!rest)
			break;
		while (straight[--len] != '/')
			continue;
		memmove(straight + len, rest, strlen(rest) + 1);
	}
	return true;
}

/* Programs check that these are character devices, which only root could make. */
static bool is_node(const char *path)
{
	return strcmp(path, VERBS_NODE) == 0 || strcmp(path, UCMA_DEVICE) == 0;
}

/* Puts the tree's root before path. Returns the length of that, or 0. */
static size_t move_into_tree(char path[PATH_MAX])
{
	const int error = errno;
	char root[PATH_MAX];
	const size_t root_len = tree_find(root) ? strlen(root) : 0;
	const size_t size = strlen(path) + 1;

	errno = error;
	if (root_len == 0 || root_len + size > PATH_MAX)
		return 0;
	memmove(path + root_len, path, size);
	memcpy(path, root, root_len); // NOLINT(bugprone-not-null-terminated-result)
	return root_len;
}

const char *view_translate(const char *path, char buffer[PATH_MAX])
{
	if (!straighten(path, buffer))
		return path;
	if (is_node(buffer))
		return NODE_STAND_IN;
	return !view_covers(buffer) || move_into_tree(buffer) > 0 ? buffer : path;
}

bool view_is_read_only(const char *path)
{
	char straight[PATH_MAX];

	return straighten(path, straight) && view_covers(straight) && !is_node(straight);
}

/* Resolves path in place. */
static bool resolve_in_tree(char path[PATH_MAX], char *(*resolve)(const char *, char *))
{
	const size_t root_len = move_into_tree(path);
	char real[PATH_MAX];
	char root[PATH_MAX];

	if (!resolve(path, real))
		return false;
	/* The way to the root may have links too. */
	path[root_len] = '\0';

	const bool is_inside = root_len > 0 && resolve(path, root) && is_under(real, root);
	snprintf(path, PATH_MAX, "%s", real + (is_inside ? strlen(root) : 0));
	return true;
}

char *view_resolve(const char *path, char *resolved, char *(*resolve)(const char *, char *))
{
	char straight[PATH_MAX];
	char outside[PATH_MAX];
	const char *result = straight;

	if (!straighten(path, straight)) {
		errno = ENAMETOOLONG;
		return NULL;
	}
	if (!view_covers(straight))
		result = resolve(straight, outside);
	else if (!is_node(straight) && !resolve_in_tree(straight, resolve))
		result = NULL;
	if (!result)
		return NULL;
	return resolved ? memcpy(resolved, result, strlen(result) + 1) : strdup(result);
}
