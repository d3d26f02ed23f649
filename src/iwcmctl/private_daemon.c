/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/private_daemon.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/util.h"
#include "iwcmctl/fault.h"

#define SOCKET_NAME "/iwcmd.sock"

enum {
	START_PATIENCE_MS = 30000,
	FIXED_ARGUMENTS = 8,
};

/* It gets a session of its own, so that ^C ends the program and leaves the daemon to say why. */
static _Noreturn void become_daemon(const char *program, const struct options *options, int input)
{
	static const char *const not_its_own[] = { "LD_PRELOAD", "NOTIFY_SOCKET", "LISTEN_PID",
		                                   "WATCHDOG_USEC" };
	const char *arguments[FIXED_ARGUMENTS + 2 * MAX_SETTINGS + 1] = {
		program, "--until-eof",         "-c", "/dev/null",
		"-s",    getenv("IWCM_SOCKET"), "-o", "log.level=error",
	};

	for (size_t i = 0; i < options->setting_count; i++) {
		arguments[FIXED_ARGUMENTS + 2 * i] = "-o";
		arguments[FIXED_ARGUMENTS + 2 * i + 1] = options->settings[i];
	}
	for (size_t i = 0; i < ARRAY_LEN(not_its_own); i++)
		unsetenv(not_its_own[i]);
	setsid();
	if (dup2(input, STDIN_FILENO) >= 0 && fcntl(STDIN_FILENO, F_SETFD, 0) == 0 &&
	    freopen("/dev/null", "w", stdout)) {
		closefrom(STDERR_FILENO + 1);
		execv(program, (char *const *)arguments);
	}
	warn("%s", program);
	_exit(EXIT_CANNOT_RUN);
}

/* Returns NULL if it has exited, which it will have explained, or does not answer. */
static struct iwcm_channel *await_daemon(const struct private_daemon *daemon)
{
	const uint64_t give_up_ns = clock_after_ms(START_PATIENCE_MS);
	struct iwcm_channel *channel;

	while (!(channel = iwcm_open(NULL, 0)) && waitpid(daemon->pid, NULL, WNOHANG) == 0 &&
	       clock_now_ns() < give_up_ns)
		poll(NULL, 0, 1);
	return channel;
}

static bool add_faults(struct iwcm_channel *channel, struct iwcm_fault *faults, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (iwcm_add_fault(channel, &faults[i]) != 0) {
			warn("cannot add a fault");
			return false;
		}
	}
	return true;
}

static bool spawn(struct private_daemon *daemon, const char *program, const struct options *options)
{
	char socket[sizeof(daemon->directory) + sizeof(SOCKET_NAME)];
	int ends[2];

	snprintf(socket, sizeof(socket), "%s" SOCKET_NAME, daemon->directory);
	if (setenv("IWCM_SOCKET", socket, true) != 0 || pipe2(ends, O_CLOEXEC) != 0 ||
	    (daemon->pid = fork()) < 0) {
		warn("%s", program);
		return false;
	}
	if (daemon->pid == 0)
		become_daemon(program, options, ends[0]);
	close(ends[0]);
	daemon->lifeline = ends[1];
	return true;
}

void private_daemon_start(struct private_daemon *daemon, const struct options *options)
{
	struct iwcm_fault faults[IWCM_MAX_FAULTS];
	char program[PATH_MAX];

	for (size_t i = 0; i < options->rule_count; i++)
		faults[i] = fault_from_rule(options->rules[i]);
	find_installed(BIN_TO_SBIN "/iwcmd", program);
	*daemon =
		(struct private_daemon){ .lifeline = -1, .directory = "/tmp/iwcm-private-XXXXXX" };
	if (!mkdtemp(daemon->directory))
		err(EXIT_FAILED, "cannot make a directory in /tmp");

	struct iwcm_channel *const channel =
		spawn(daemon, program, options) ? await_daemon(daemon) : NULL;
	const bool is_ready = channel && add_faults(channel, faults, options->rule_count);
	iwcm_close(channel);
	if (is_ready)
		return;
	private_daemon_stop(daemon);
	errx(EXIT_NO_DAEMON, "the private daemon did not start");
}

void private_daemon_stop(struct private_daemon *daemon)
{
	static const char *const names[] = { SOCKET_NAME, SOCKET_NAME ".lock", "" };
	char path[PATH_MAX];

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		snprintf(path, sizeof(path), "%s%s", daemon->directory, names[i]);
		remove(path);
	}
	if (daemon->lifeline >= 0)
		close(daemon->lifeline);
}
