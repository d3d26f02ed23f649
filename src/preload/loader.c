/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * For programs that dlopen() libibverbs and look its functions up on that handle, which a preload
 * does not reach. They get the facade's handle instead, which has our functions first.
 */
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/*
 * glibc finds the caller of dlopen() and dlvsym() by the return address, and searches that caller's
 * RUNPATH. So the hooks must end in a tail call, at any level of optimisation. They must not be
 * instrumented either, since a sanitizer calls them before it is ready.
 */
#ifdef __clang__
#define TRANSPARENT __attribute__((no_sanitize("address", "thread", "undefined")))
#define JUMP_TO __attribute__((musttail)) return
#else
#define TRANSPARENT                                                                                \
	__attribute__((no_sanitize("address", "thread", "undefined"),                              \
	               optimize("O2", "optimize-sibling-calls")))
#define JUMP_TO return
#endif

typedef void *dlopen_call(const char *file, int flags);

dlopen_call hook_dlopen __asm__("dlopen");

static const char *own_path(void)
{
	Dl_info info = { .dli_fname = "" };

	dladdr((void *)own_path, &info);
	return info.dli_fname;
}

static bool names_libibverbs(const char *file)
{
	const char *const slash = strrchr(file, '/');
	const char *const name = slash ? slash + 1 : file;

	return strcmp(name, "libibverbs.so") == 0 || strcmp(name, "libibverbs.so.1") == 0 ||
	       strncmp(name, "libibverbs.so.1.", strlen("libibverbs.so.1.")) == 0;
}

/* Loads the file that was asked for first, so that the facade binds to that libibverbs. */
__attribute__((noinline)) static void *open_facade(dlopen_call *next, const char *file, int flags)
{
	void *const stock = next(file, flags);
	char self[PATH_MAX];
	char path[PATH_MAX];

	if (!stock && (strchr(file, '/') || (flags & RTLD_NOLOAD)))
		return NULL;
	snprintf(self, sizeof(self), "%s", own_path());
	snprintf(path, sizeof(path), "%s/libiwcm-facade.so", dirname(self));

	void *const handle = next(path, (flags & ~RTLD_NOLOAD) | RTLD_NODELETE);
	return handle ? handle : stock;
}

TRANSPARENT void *hook_dlopen(const char *file, int flags)
{
	dlopen_call *const next = (dlopen_call *)dlsym(RTLD_NEXT, "dlopen");

	if (file && names_libibverbs(file))
		return open_facade(next, file, flags);
	JUMP_TO next(file, flags);
}

#ifdef __GLIBC__
typedef void *dlvsym_call(void *handle, const char *name, const char *version);

dlvsym_call hook_dlvsym __asm__("dlvsym");

/* Our functions have no version, so that they can stand in for any. */
__attribute__((noinline)) static void *find_ours(const char *name, const char *version)
{
	if (strncmp(version, "IBVERBS_", strlen("IBVERBS_")) != 0)
		return NULL;
	return dlsym(hook_dlopen(own_path(), RTLD_LAZY | RTLD_NOLOAD), name);
}

TRANSPARENT void *hook_dlvsym(void *handle, const char *name, const char *version)
{
	dlvsym_call *const next = (dlvsym_call *)dlsym(RTLD_NEXT, "dlvsym");
	void *const ours = handle == RTLD_NEXT ? NULL : find_ours(name, version);

	if (ours)
		return ours;
	JUMP_TO next(handle, name, version);
}
#endif
