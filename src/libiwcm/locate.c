/* SPDX-License-Identifier: BSD-2-Clause */
#include "libiwcm/locate.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_our_directory(const struct stat *status)
{
	return S_ISDIR(status->st_mode) && status->st_uid == geteuid();
}

int own_socket_path(char path[PATH_MAX], bool make_directory)
{
	static const char name[] = "/iwcmd.sock";
	const char *const runtime = secure_getenv("XDG_RUNTIME_DIR");
	struct stat status;
	int len;

	/* After su or setpriv the variable may still name someone else's directory. */
	if (runtime && *runtime == '/' && stat(runtime, &status) == 0 && is_our_directory(&status))
		len = snprintf(path, PATH_MAX, "%s/iwcm", runtime);
	else
		len = snprintf(path, PATH_MAX, "/tmp/iwcm-%u", geteuid());
	if ((size_t)len + sizeof(name) > PATH_MAX)
		return -ENAMETOOLONG;
	if (make_directory && mkdir(path, S_IRWXU) != 0 && errno != EEXIST)
		return -errno;
	if (lstat(path, &status) != 0)
		return -errno;
	if (!is_our_directory(&status) || (status.st_mode & (S_IRWXG | S_IRWXO)))
		return -EPERM;
	memcpy(path + len, name, sizeof(name));
	return 0;
}

/* The daemon gets nothing of the caller's but its environment and, until it detaches, stderr. */
static int spawn(pid_t *pid, char *const arguments[], bool may_complain)
{
	posix_spawnattr_t attributes;
	posix_spawn_file_actions_t files;
	sigset_t none;
	sigset_t all;

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_init(&files);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fd != STDERR_FILENO || !may_complain || fcntl(fd, F_GETFD) != 0)
			posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
	}

	const int error = posix_spawn(pid, arguments[0], &files, &attributes, arguments, environ);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	return -error;
}

const char *own_daemon_program(void)
{
	const char *const program = secure_getenv("IWCM_DAEMON");

	return program && *program ? program : SBINDIR "/iwcmd";
}

int own_daemon_start(const char *socket_path, bool may_complain)
{
	char *const arguments[] = { (char *)own_daemon_program(), "--on-demand", "-s",
		                    (char *)socket_path, NULL };
	int status = 0; /* stands if the application has reaped the child for us */
	pid_t pid;
	const int error = spawn(&pid, arguments, may_complain);

	if (error)
		return error;
	while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
		continue;
	return status == 0 ? 0 : -ECONNREFUSED;
}
