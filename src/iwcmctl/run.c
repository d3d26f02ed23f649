/* SPDX-License-Identifier: BSD-2-Clause */
/* iwcmctl run: starts a program with the verbs device preloaded. */
#include <err.h>
#include <errno.h>
#include <unistd.h>

#include "iwcmctl/environment.h"
#include "iwcmctl/keeper.h"
#include "iwcmctl/reach.h"

static enum exit_status become_program(const struct options *options)
{
	environment_set_device(options);
	warn_if_out_of_reach(options->operands[0]);
	execvp(options->operands[0], options->operands);

	const enum exit_status status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	warn("%s", options->operands[0]);
	return status;
}

enum exit_status command_run(const struct options *options)
{
	if (options->is_private && options->socket)
		errx(EXIT_USAGE,
		     "--private, -o and --fault start a daemon, so they take no --socket");
	environment_set_options(options);
	return options->is_private || options->checks ? keeper_run(options, become_program)
	                                              : become_program(options);
}
