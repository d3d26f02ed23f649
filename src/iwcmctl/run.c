/* SPDX-License-Identifier: BSD-2-Clause */
/* iwcmctl run: becomes the program, with the verbs device preloaded. */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

/* The program may change its directory before it links. */
static void pass_socket(const struct options *options)
{
	const char *const socket = options->socket ? options->socket : getenv("IWCM_SOCKET");
	char path[PATH_MAX];

	if (socket && *socket &&
	    (!realpath(socket, path) || setenv("IWCM_SOCKET", path, true) != 0))
		err(EXIT_FAILED, "%s", socket);
}

enum exit_status command_run(const struct options *options)
{
	char library[PATH_MAX];

	find_installed(BIN_TO_PKGLIB "/libiwcm-verbs.so", library);
	/* The program makes its own link, but could not say why that failed. */
	iwcm_close(open_channel(options, true));
	pass_socket(options);
	add_preload(library);
	if (options->verbose && setenv("IWCM_VERBOSE", "1", true) != 0)
		err(EXIT_FAILED, "IWCM_VERBOSE");
	execvp(options->operands[0], options->operands);

	const enum exit_status status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	warn("%s", options->operands[0]);
	return status;
}
