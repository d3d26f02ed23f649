/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/environment.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/pcapng.h"
#include "common/util.h"
#include "iwcmctl/output.h"
#include "iwcmctl/suppressions.h"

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
	static const char ours[] = "verify_asan_link_order=0";
	char *options;

	if (before && strstr(before, ours))
		return;
	if (asprintf(&options, "%s%s%s", ours, before ? ":" : "", before ? before : "") < 0 ||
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

static void set(const char *variable, const char *value)
{
	if (setenv(variable, value, true) != 0)
		err(EXIT_FAILED, "%s", variable);
}

static void set_number(const char *variable, uint64_t number)
{
	char text[sizeof("18446744073709551615")];

	snprintf(text, sizeof(text), "%ju", (uintmax_t)number);
	set(variable, text);
}

/* Each process adds to the file, so it is emptied and given its start here. */
static void pass_file(const char *variable, const char *option, const char *name, const void *start,
                      size_t len)
{
	char path[PATH_MAX];

	if (strcmp(name, "-") == 0)
		errx(EXIT_USAGE, "%s takes the name of a file, and - is none", option);

	const int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, DEFFILEMODE);
	if (fd < 0 || write(fd, start, len) != (ssize_t)len)
		err(EXIT_FAILED, "%s: %s", option, name);
	close(fd);
	/* Such as /dev/stderr, which must stay a name for each process's own. */
	if (*name != '/' && !realpath(name, path))
		err(EXIT_FAILED, "%s: %s", option, name);
	set(variable, *name == '/' ? name : path);
}

static void pass_capture(const char *name)
{
	const struct pcapng_start start = pcapng_start();
	struct stat status;

	if (stat(name, &status) == 0 && !S_ISREG(status.st_mode))
		errx(EXIT_USAGE,
		     "--capture: %s is not a regular file, which several processes could share",
		     name);
	pass_file("IWCM_CAPTURE", "--capture", name, &start, sizeof(start));
}

static void pass_check(const struct options *options)
{
	if (options->suppressions) {
		char *const patterns = suppressions_read(options->suppressions);

		set("IWCM_SUPPRESS", patterns);
		free(patterns);
	}
	set("IWCM_CHECK", "1");
}

void environment_set_options(const struct options *options)
{
	pass_personality(options);
	if (options->checks)
		pass_check(options);
	if (options->verbose)
		set("IWCM_VERBOSE", "1");
	if (options->is_strict)
		set_number("IWCM_STRICT", options->seed);
	if (options->memlock_kib)
		set_number("IWCM_MEMLOCK", options->memlock_kib);
	if (options->trace)
		pass_file("IWCM_TRACE", "--trace", options->trace, "", 0);
	if (options->capture)
		pass_capture(options->capture);
}

void environment_set_device(const struct options *options)
{
	char library[PATH_MAX];

	find_installed(BIN_TO_PKGLIB "/libiwcm-verbs.so", library);
	/* The program makes its own link, but could not say why that failed. */
	iwcm_close(open_channel(options, true));
	pass_socket(options);
	add_preload(library);
	reassure_sanitizer();
}

enum exit_status command_env(const struct options *options)
{
	static const char *const names[] = {
		"LD_PRELOAD",     "ASAN_OPTIONS",
		"IWCM_SOCKET",    "IWCM_DAEMON",
		"IWCM_AS",        "IWCM_VERBOSE",
		"IWCM_TRACE",     "IWCM_CAPTURE",
		"IWCM_CHECK",     "IWCM_SUPPRESS",
		"IWCM_STRICT",    "IWCM_MEMLOCK",
		"UCX_FENCE_MODE", "UCX_WARN_UNUSED_ENV_VARS",
	};

	if (options->is_private)
		errx(EXIT_USAGE,
		     "a private daemon lasts as long as one command, so env cannot have "
		     "one; try iwcmctl run --private -- bash");
	environment_set_options(options);
	environment_set_device(options);
	output_for(options)->variables(names, ARRAY_LEN(names));
	return EXIT_OK;
}
