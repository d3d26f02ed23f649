/* SPDX-License-Identifier: BSD-2-Clause */
/* iwcmctl run: becomes the program, with the verbs device preloaded. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/util.h"
#include "iwcmctl/iwcmctl.h"

/* Ours goes last, since a sanitizer's runtime has to be first. */
static void add_preload(const char *library)
{
	const char *const before = getenv("LD_PRELOAD");
	const bool has_others = before && *before;
	char *list;

	if (strpbrk(library, " :"))
		errx(EXIT_FAILED,
		     "cannot preload %s: LD_PRELOAD takes no path with a space or colon", library);
	if (has_others && strstr(before, library))
		return;
	if (asprintf(&list, "%s%s%s", has_others ? before : "", has_others ? ":" : "", library) <
	            0 ||
	    setenv("LD_PRELOAD", list, true) != 0)
		err(EXIT_FAILED, "LD_PRELOAD");
	free(list);
}

/* AddressSanitizer refuses to start behind a preload unless it is told that this is all right. */
static void reassure_sanitizer(void)
{
	const char *const before = getenv("ASAN_OPTIONS");
	char *options;

	if (asprintf(&options, "verify_asan_link_order=0%s%s", before ? ":" : "",
	             before ? before : "") < 0 ||
	    setenv("ASAN_OPTIONS", options, true) != 0)
		err(EXIT_FAILED, "ASAN_OPTIONS");
	free(options);
}

/*
 * The default fence of UCX 1.22 is a Read with an invalid key, which we must refuse. Older releases
 * lack the setting and would warn of it, as they would of a variable that named a settings file.
 */
static void weaken_ucx_fence(void)
{
	if (!getenv("UCX_FENCE_MODE") && (setenv("UCX_FENCE_MODE", "weak", true) != 0 ||
	                                  setenv("UCX_WARN_UNUSED_ENV_VARS", "n", false) != 0))
		err(EXIT_FAILED, "setenv");
}

static void pass_personality(const struct options *options)
{
	const char *const name = options->personality ? options->personality : getenv("IWCM_AS");

	if (!options->personality && (!name || !*name))
		return;
	if (strcmp(name, "roce") == 0)
		weaken_ucx_fence();
	else if (strcmp(name, "iwarp") != 0)
		errx(EXIT_USAGE, "%s must be iwarp or roce, not \"%s\"",
		     options->personality ? "--as" : "IWCM_AS", name);
	if (options->personality && setenv("IWCM_AS", name, true) != 0)
		err(EXIT_FAILED, "IWCM_AS");
}

/* The path is made absolute, since the program may change its directory before it uses it. */
static void pass_socket(const struct options *options)
{
	const char *const socket = options->socket ? options->socket : getenv("IWCM_SOCKET");
	char path[PATH_MAX];

	if (socket && *socket &&
	    (!realpath(socket, path) || setenv("IWCM_SOCKET", path, true) != 0))
		err(EXIT_FAILED, "%s", socket);
}

/* Finds what execvp() will. */
static bool find_program(const char *name, char path[PATH_MAX])
{
	const char *const search = getenv("PATH");
	struct stat status;

	if (strchr(name, '/'))
		return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX;
	for (const char *at = search ? search : "/bin:/usr/bin";; at++) {
		const int len = (int)strcspn(at, ":");

		snprintf(path, PATH_MAX, "%.*s%s%s", len, at, len > 0 ? "/" : "", name);
		if (access(path, X_OK) == 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode))
			return true;
		at += len;
		if (!*at)
			return false;
	}
}

static bool gains_privilege(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 &&
	       (((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
	        ((status.st_mode & S_ISGID) && status.st_gid != getgid()) ||
	        (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0));
}

static bool names_musl(int fd, const ElfW(Phdr) * interpreter)
{
	char path[PATH_MAX] = "";

	return pread(fd, path, MIN(interpreter->p_filesz, sizeof(path) - 1),
	             (off_t)interpreter->p_offset) > 0 &&
	       strstr(path, "/ld-musl-");
}

/* Returns what keeps the dynamic loader from preloading for us, or NULL. */
static const char *obstacle_in_elf(int fd)
{
	ElfW(Ehdr) file;
	ElfW(Phdr) segment;

	if (pread(fd, &file, sizeof(file), 0) != sizeof(file) ||
	    memcmp(file.e_ident, ELFMAG, SELFMAG) != 0)
		return NULL;
	if (file.e_ident[EI_CLASS] !=
	    (sizeof(void *) == sizeof(uint64_t) ? ELFCLASS64 : ELFCLASS32))
		return "is built for another word size";
	for (size_t i = 0; i < file.e_phnum; i++) {
		if (pread(fd, &segment, sizeof(segment),
		          (off_t)(file.e_phoff + i * sizeof(segment))) != sizeof(segment))
			return NULL;
		if (segment.p_type == PT_INTERP)
			return names_musl(fd, &segment) ? "is built for musl" : NULL;
	}
	return "is linked statically";
}

/* Replaces the path of a script with that of its interpreter. */
static void follow_script(char path[PATH_MAX])
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	char start[PATH_MAX] = "";

	if (fd < 0)
		return;
	if (pread(fd, start, sizeof(start) - 1, 0) > 2 && strncmp(start, "#!", 2) == 0) {
		const char *const name = start + 2 + strspn(start + 2, " \t");

		snprintf(path, PATH_MAX, "%.*s", (int)strcspn(name, " \t\n"), name);
	}
	close(fd);
}

/* The dynamic loader names no interpreter, so it would look like a static program. */
static bool is_dynamic_loader(const char *path)
{
	return fnmatch("ld*.so*", basename(path), 0) == 0;
}

static void warn_if_out_of_reach(const char *name)
{
	char path[PATH_MAX];

	if (!find_program(name, path) || is_dynamic_loader(path))
		return;
	follow_script(path);

	const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	const char *const obstacle =
		gains_privilege(path) ? "gains privileges when it starts" : obstacle_in_elf(fd);
	if (obstacle)
		warnx("warning: %s %s, so it will not see the device", path, obstacle);
	if (fd >= 0)
		close(fd);
}

enum exit_status command_run(const struct options *options)
{
	char library[PATH_MAX];

	pass_personality(options);
	find_installed(BIN_TO_PKGLIB "/libiwcm-verbs.so", library);
	/* The program makes its own link, but could not say why that failed. */
	iwcm_close(open_channel(options, true));
	pass_socket(options);
	add_preload(library);
	reassure_sanitizer();
	if (options->verbose && setenv("IWCM_VERBOSE", "1", true) != 0)
		err(EXIT_FAILED, "setenv");
	warn_if_out_of_reach(options->operands[0]);
	execvp(options->operands[0], options->operands);

	const enum exit_status status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	warn("%s", options->operands[0]);
	return status;
}
