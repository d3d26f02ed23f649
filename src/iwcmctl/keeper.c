/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/keeper.h"

#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/util.h"
#include "iwcmctl/output.h"
#include "iwcmctl/private_daemon.h"
#include "iwcmctl/summary.h"
#include "iwcmctl/tally.h"

/* From the keeper to iwcmctl, with the program's wait status: others go on, so do not wait. */
#define SIGNAL_GO_AHEAD SIGRTMIN

enum {
	/* For what the program has killed, or told to stop, but has not waited for. */
	STRAGGLER_WAIT_MS = 1000,
};

struct family {
	const struct options *options;
	struct private_daemon daemon;
	pid_t front; /* the iwcmctl that the user has started */
	sigset_t awaited;
	sigset_t inherited_mask;
	sighandler_t inherited_sigchld;
};

static void block_signals(struct family *family)
{
	const int numbers[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,        SIGUSR1,
		                SIGUSR2, SIGALRM, SIGCHLD, SIGNAL_GO_AHEAD };

	sigemptyset(&family->awaited);
	for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
		sigaddset(&family->awaited, numbers[i]);
	sigprocmask(SIG_BLOCK, &family->awaited, &family->inherited_mask);
}

static siginfo_t next_signal(const struct family *family)
{
	siginfo_t info;

	while (sigwaitinfo(&family->awaited, &info) < 0)
		continue;
	return info;
}

static enum exit_status end_like(int status)
{
	sigset_t fatal;

	if (!WIFSIGNALED(status))
		return (enum exit_status)WEXITSTATUS(status);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }); /* the program has left its own */
	signal(WTERMSIG(status), SIG_DFL);
	sigemptyset(&fatal);
	sigaddset(&fatal, WTERMSIG(status));
	sigprocmask(SIG_UNBLOCK, &fatal, NULL);
	raise(WTERMSIG(status));
	return EXIT_FAILED;
}

/* The keeper */

static pid_t start_program(const struct family *family, command_fn *program)
{
	const pid_t pid = fork();

	if (pid != 0)
		return pid;
	signal(SIGCHLD, family->inherited_sigchld);
	sigprocmask(SIG_SETMASK, &family->inherited_mask, NULL);
	_exit((int)program(family->options));
}

/* What the terminal or anyone else sends to our process group, the program gets by itself. */
static int await_program(const struct family *family, pid_t program)
{
	for (;;) {
		const siginfo_t info = next_signal(family);
		int status;
		pid_t pid;

		if (info.si_signo != SIGCHLD && info.si_pid == family->front)
			kill(program, info.si_signo);
		while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
			if (pid == program)
				return status;
		}
	}
}

/* Returns false if some are left at the deadline. */
static bool await_orphans(uint64_t deadline_ns)
{
	sigset_t child;
	pid_t pid;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	while ((pid = waitpid(-1, NULL, WNOHANG)) >= 0 && clock_now_ns() < deadline_ns) {
		if (pid == 0)
			sigtimedwait(&child, NULL, &(struct timespec){ .tv_sec = 1 });
	}
	return pid < 0;
}

/* The program's own failure says more than ours. */
static int with_mistakes(int status)
{
	return status == 0 && tally_read()->errors > 0 ? W_EXITCODE(EXIT_MISTAKES, 0) : status;
}

static void clean_up(struct family *family)
{
	if (family->options->is_private)
		private_daemon_stop(&family->daemon);
	tally_remove();
}

static void sum_up(const struct options *options)
{
	if (options->is_private)
		summary_print(options);
	if (options->checks)
		output_for(options)->mistakes(tally_read());
}

static void outlast_front(const struct family *family, int status)
{
	if (family->options->is_private)
		warnx("the program has left processes behind; the daemon at %s lasts until they "
		      "end",
		      getenv("IWCM_SOCKET"));
	if (family->options->checks)
		warnx("the program has left processes behind; what --check finds in them from "
		      "now on does not change the exit status");
	prctl(PR_SET_PDEATHSIG, 0);
	if (getppid() == family->front)
		sigqueue(family->front, SIGNAL_GO_AHEAD, (union sigval){ .sival_int = status });
	while (wait(NULL) > 0 || errno == EINTR)
		continue;
}

static _Noreturn void keep(struct family *family, command_fn *program)
{
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	prctl(PR_SET_PDEATHSIG, SIGTERM); /* which is passed on, if iwcmctl is killed */

	const pid_t pid = start_program(family, program);
	if (pid < 0)
		warn("fork");
	/* Standard output is the program's. Whoever reads it must not have to wait for us. */
	dup2(STDERR_FILENO, STDOUT_FILENO);
	signal(SIGPIPE, SIG_IGN);

	const int status = pid < 0 ? W_EXITCODE(EXIT_FAILED, 0) : await_program(family, pid);
	if (!await_orphans(clock_after_ms(STRAGGLER_WAIT_MS)))
		outlast_front(family, with_mistakes(status));
	sum_up(family->options);
	clean_up(family);
	exit((int)end_like(with_mistakes(status)));
}

/* iwcmctl itself */

static int await_keeper(const struct family *family, pid_t keeper)
{
	for (;;) {
		const siginfo_t info = next_signal(family);
		int status;

		if (info.si_signo == SIGNAL_GO_AHEAD && info.si_pid == keeper)
			return info.si_value.sival_int;
		if (info.si_signo != SIGCHLD && info.si_code != SI_KERNEL)
			kill(keeper, info.si_signo);
		if (waitpid(keeper, &status, WNOHANG) == keeper) {
			if (family->options->is_private)
				waitpid(family->daemon.pid, NULL, 0);
			return status;
		}
	}
}

enum exit_status keeper_run(const struct options *options, command_fn *program)
{
	struct family family = { .options = options,
		                 .front = getpid(),
		                 .inherited_sigchld = signal(SIGCHLD, SIG_DFL) };

	if (options->is_private)
		private_daemon_start(&family.daemon, options);
	else /* If one starts on demand, it must not be among the orphans that we wait for. */
		iwcm_close(open_channel(options, true));
	if (options->checks)
		tally_open();
	block_signals(&family);

	const pid_t keeper = fork();
	if (keeper == 0)
		keep(&family, program);
	if (keeper < 0) {
		warn("fork");
		clean_up(&family);
		return EXIT_FAILED;
	}
	if (options->is_private)
		close(family.daemon.lifeline);
	return end_like(await_keeper(&family, keeper));
}
