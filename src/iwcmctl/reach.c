/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/reach.h"

#include <err.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/util.h"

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

void warn_if_out_of_reach(const char *name)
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
