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

#include "common/syscalls.h"
#include "common/util.h"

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

/* If it inherited these, the daemon would notify systemd in our name, or preload the device. */
static bool is_callers_alone(const char *variable)
{
	static const char *const prefixes[] = { "NOTIFY_SOCKET=", "WATCHDOG_", "LISTEN_",
		                                "LD_PRELOAD=" };

	for (size_t i = 0; i < ARRAY_LEN(prefixes); i++) {
		if (strncmp(variable, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	}
	return false;
}

/* The caller frees the array. */
static char **daemon_environment(void)
{
	size_t count = 0;

	while (environ && environ[count])
		count++;

	char **const kept = calloc(count + 1, sizeof(*kept));
	for (size_t from = 0, to = 0; kept && from < count; from++) {
		if (!is_callers_alone(environ[from]))
			kept[to++] = environ[from];
	}
	return kept;
}

/* Until it detaches, the daemon complains in log_path, or with none on the caller's stderr. */
static int spawn(pid_t *pid, char *const arguments[], char *const environment[],
                 const char *log_path)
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
	posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDWR, 0);
	posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_RDWR, 0);
	if (log_path)
		posix_spawn_file_actions_addopen(&files, STDERR_FILENO, log_path,
		                                 O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW,
		                                 S_IRUSR | S_IWUSR);

	const int error =
		posix_spawn(pid, arguments[0], &files, &attributes, arguments, environment);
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
	int status = 0; /* stays 0 if the application reaps the child first */
	const bool uses_stderr = may_complain && sys_fcntl(STDERR_FILENO, F_GETFD, 0) == 0;
	char **const environment = daemon_environment();
	char log_path[PATH_MAX];
	pid_t pid;

	if (!environment)
		return -ENOMEM;
	snprintf(log_path, sizeof(log_path), "%s.log", socket_path);

	const int error = spawn(&pid, arguments, environment, uses_stderr ? NULL : log_path);
	free(environment);
	if (error)
		return error;
	while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
		continue;
	return status == 0 ? 0 : -ECONNREFUSED;
}
