/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The libc calls that look at a path. libc does not call one of them from another through its
 * symbol, so each needs a hook of its own. Pointers that are only passed on are void here.
 *
 * glob() and nftw() have none. Their old and new versions differ, and a hook cannot tell which its
 * caller was built for.
 */
#include <alloca.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/types.h>

#include "preload/hook.h"
#include "preload/view.h"
#include "ucma/ucma.h"

/* Any other path takes no stack, of which a signal handler or a coroutine may have little. */
#define REAL(path) (view_covers(path) ? view_translate(path, alloca(PATH_MAX)) : (path))

#define UNPACK(...) __VA_ARGS__

/* A hook that does no more than pass on its arguments. */
#define PASS(type, name, parameters, arguments)                                                    \
	HOOK(type, name, UNPACK parameters)                                                        \
	{                                                                                          \
		return NEXT(name)(UNPACK arguments);                                               \
	}

static bool is_device(const char *path)
{
	return view_covers(path) && strcmp(path, UCMA_DEVICE) == 0;
}

/* Other processes share the tree, and its modes would not stop root. Sets errno if it refuses. */
static bool refuses(const char *path, bool to_write)
{
	if (!to_write || !view_covers(path) || !view_is_read_only(path))
		return false;
	errno = EACCES;
	return true;
}

static bool flags_write(int flags)
{
	return (flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC));
}

static bool mode_writes(const char *mode)
{
	return mode[0] != 'r' || strchr(mode, '+');
}

static mode_t mode_argument(int flags, va_list arguments)
{
	return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t)
	                                                             : 0;
}

#define OPEN(name, ...)                                                                            \
	(is_device(path)                     ? ucma_open()                                         \
	 : refuses(path, flags_write(flags)) ? -1                                                  \
	                                     : NEXT(name)(__VA_ARGS__))

#define HOOK_OPEN(name, parameters, arguments)                                                     \
	HOOK(int, name, UNPACK parameters, int flags, ...)                                         \
	{                                                                                          \
		va_list rest;                                                                      \
		va_start(rest, flags);                                                             \
		const mode_t mode = mode_argument(flags, rest);                                    \
		va_end(rest);                                                                      \
		return OPEN(name, UNPACK arguments, flags, mode);                                  \
	}

#define HOOK_FORTIFIED_OPEN(name, parameters, arguments)                                           \
	HOOK(int, name, UNPACK parameters, int flags)                                              \
	{                                                                                          \
		return OPEN(name, UNPACK arguments, flags);                                        \
	}

#define HOOK_FOPEN(name, parameters, arguments)                                                    \
	HOOK(void *, name, UNPACK parameters)                                                      \
	{                                                                                          \
		return refuses(path, mode_writes(mode)) ? NULL : NEXT(name)(UNPACK arguments);     \
	}

/*
 * Programs that were built against glibc before 2.33 call these. So do ThreadSanitizer's own
 * successors, which is why we go straight to the next one.
 */
#define HOOK_OLD_STAT(name, successor, parameters, arguments)                                      \
	int hook_##name(int version, UNPACK parameters) __asm__(#name);                            \
	int hook_##name(int version, UNPACK parameters)                                            \
	{                                                                                          \
		return NEXT(successor)(UNPACK arguments);                                          \
	}

/* What has a twin for 64-bit offsets, whose name ends with the suffix. */
/* clang-format off */
#define HOOK_TWINS(suffix)                                                                         \
	HOOK_OPEN(open##suffix, (const char *path), (REAL(path)))                                  \
	HOOK_OPEN(openat##suffix, (int at, const char *path), (at, REAL(path)))                    \
	HOOK_FORTIFIED_OPEN(__open##suffix##_2, (const char *path), (REAL(path)))                  \
	HOOK_FORTIFIED_OPEN(__openat##suffix##_2, (int at, const char *path), (at, REAL(path)))    \
	HOOK_FOPEN(fopen##suffix, (const char *path, const char *mode), (REAL(path), mode))        \
	HOOK_FOPEN(freopen##suffix, (const char *path, const char *mode, void *file),              \
	           (REAL(path), mode, file))                                                       \
	PASS(int, scandir##suffix, (const char *path, void *list, void *pick, void *order),        \
	     (REAL(path), list, pick, order))                                                      \
	PASS(int, scandirat##suffix,                                                               \
	     (int at, const char *path, void *list, void *pick, void *order),                      \
	     (at, REAL(path), list, pick, order))                                                  \
	PASS(int, stat##suffix, (const char *path, void *status), (REAL(path), status))            \
	PASS(int, lstat##suffix, (const char *path, void *status), (REAL(path), status))           \
	PASS(int, fstatat##suffix, (int at, const char *path, void *status, int flags),            \
	     (at, REAL(path), status, flags))                                                      \
	HOOK_OLD_STAT(__xstat##suffix, stat##suffix, (const char *path, void *status),             \
	              (REAL(path), status))                                                        \
	HOOK_OLD_STAT(__lxstat##suffix, lstat##suffix, (const char *path, void *status),           \
	              (REAL(path), status))                                                        \
	HOOK_OLD_STAT(__fxstatat##suffix, fstatat##suffix,                                         \
	              (int at, const char *path, void *status, int flags),                         \
	              (at, REAL(path), status, flags))

HOOK_TWINS()
HOOK_TWINS(64)

PASS(int, statx, (int at, const char *path, int flags, unsigned int mask, void *status),
     (at, REAL(path), flags, mask, status))
PASS(void *, opendir, (const char *path), (REAL(path)))
PASS(int, chdir, (const char *path), (REAL(path)))

PASS(int, access, (const char *path, int mode), (REAL(path), mode))
PASS(int, eaccess, (const char *path, int mode), (REAL(path), mode))
PASS(int, euidaccess, (const char *path, int mode), (REAL(path), mode))
PASS(int, faccessat, (int at, const char *path, int mode, int flags), (at, REAL(path), mode, flags))

PASS(ssize_t, readlink, (const char *path, char *to, size_t len), (REAL(path), to, len))
PASS(ssize_t, readlinkat, (int at, const char *path, char *to, size_t len),
     (at, REAL(path), to, len))
PASS(ssize_t, __readlink_chk, (const char *path, char *to, size_t len, size_t room),
     (REAL(path), to, len, room))
PASS(ssize_t, __readlinkat_chk, (int at, const char *path, char *to, size_t len, size_t room),
     (at, REAL(path), to, len, room))

/* ls -l complains if these do not find a file. */
PASS(ssize_t, getxattr, (const char *path, const char *name, void *to, size_t len),
     (REAL(path), name, to, len))
PASS(ssize_t, lgetxattr, (const char *path, const char *name, void *to, size_t len),
     (REAL(path), name, to, len))
PASS(ssize_t, listxattr, (const char *path, char *to, size_t len), (REAL(path), to, len))
PASS(ssize_t, llistxattr, (const char *path, char *to, size_t len), (REAL(path), to, len))
/* clang-format on */

static char *resolve(const char *path, char *resolved);

HOOK(char *, canonicalize_file_name, const char *path)
{
	return view_covers(path) ? view_resolve(path, NULL, resolve)
	                         : NEXT(canonicalize_file_name)(path);
}

HOOK(char *, realpath, const char *path, char *resolved)
{
	return view_covers(path) ? view_resolve(path, resolved, resolve) : resolve(path, resolved);
}

/* The real one ends a program whose buffer is too small. */
HOOK(char *, __realpath_chk, const char *path, char *resolved, size_t room)
{
	return view_covers(path) && room >= PATH_MAX ? view_resolve(path, resolved, resolve)
	                                             : NEXT(__realpath_chk)(path, resolved, room);
}

/* dlsym() may find the oldest version of realpath(), which cannot allocate its result. */
static char *resolve(const char *path, char *resolved)
{
	return resolved ? NEXT(realpath)(path, resolved) : NEXT(canonicalize_file_name)(path);
}
