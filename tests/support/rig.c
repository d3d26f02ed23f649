/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/rig.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/clock.h"

enum {
	SANITIZER_STATUS = 86, /* as tests/local.mk sets it */
};

static char directory[] = "/tmp/iwcm-test-XXXXXX";
static struct process iwcmd;

void process_start(struct process *process, const char *const arguments[])
{
	posix_spawn_file_actions_t files;
	int ends[2];

	ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
	fcntl(ends[0], F_SETPIPE_SZ, 1 << 20);
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&files, ends[1], STDERR_FILENO);
	ck_assert_int_eq(posix_spawnp(&process->pid, arguments[0], &files, NULL,
	                              (char *const *)arguments, environ),
	                 0);
	posix_spawn_file_actions_destroy(&files);
	close(ends[1]);
	process->output = fdopen(ends[0], "r");
}

const char *process_line(struct process *process)
{
	return fgets(process->line, sizeof(process->line), process->output);
}

int process_finish(struct process *process)
{
	int status;

	process->line[fread(process->line, 1, sizeof(process->line) - 1, process->output)] = '\0';
	while (fgetc(process->output) != EOF)
		continue;
	fclose(process->output);
	ck_assert_int_eq(waitpid(process->pid, &status, 0), process->pid);
	process->pid = 0;
	ck_assert_msg(!WIFEXITED(status) || WEXITSTATUS(status) != SANITIZER_STATUS,
	              "a sanitizer found a fault: %.2000s", process->line);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int process_run(struct process *process, const char *const arguments[])
{
	process_start(process, arguments);
	return process_finish(process);
}

uint64_t processor_ns(pid_t pid)
{
	struct timespec used;
	clockid_t clock;

	require(clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &used) == 0);
	return used.tv_sec * NS_PER_S + used.tv_nsec;
}

int descriptors_of(pid_t pid)
{
	char path[64];
	int count = 0;

	snprintf(path, sizeof(path), "/proc/%d/fd", pid);

	DIR *const listing = opendir(path);
	ck_assert_ptr_nonnull(listing);
	while (readdir(listing))
		count++;
	closedir(listing);
	return count;
}

bool memory_is_measurable(void)
{
#ifdef __SANITIZE_ADDRESS__
	return false;
#else
	const char *const sanitizer = getenv("TEST_SANITIZER");

	return !sanitizer || !*sanitizer;
#endif
}

void rig_setup(void)
{
	ck_assert_ptr_nonnull(mkdtemp(directory));
	setenv("XDG_RUNTIME_DIR", directory, true);
	setenv("XDG_CONFIG_HOME", directory, true);
	setenv("IWCM_SOCKET", rig_path("socket"), true);
}

/* A sanitizer's finding in the daemon shows in its exit status. */
void daemon_stop(void)
{
	kill(iwcmd.pid, SIGTERM);
	ck_assert_msg(process_finish(&iwcmd) == 0, "iwcmd failed: %.2000s", iwcmd.line);
}

void rig_teardown(void)
{
	struct process rm;

	if (iwcmd.pid)
		daemon_stop();
	process_run(&rm, ARGS("rm", "-rf", directory));
}

const char *rig_path(const char *name)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	return path;
}

void write_file(const char *name, const char *text)
{
	FILE *const file = fopen(rig_path(name), "we");

	ck_assert_ptr_nonnull(file);
	fputs(text, file);
	fclose(file);
}

void daemon_start_at(struct process *process, const char *socket_name, const char *const settings[])
{
	const char *const file = strdupa(rig_path("iwcmd.conf"));
	/* The device's tests turn the check off for themselves, which the daemon would inherit. */
	const char *arguments[32] = { "env",
		                      "LSAN_OPTIONS=leak_check_at_exit=1",
		                      "iwcmd",
		                      "-c",
		                      file,
		                      "-s",
		                      rig_path(socket_name) };
	size_t count = 7;

	close(open(file, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
	if (getenv("TEST_OVER_TCP"))
		arguments[count++] = "-oloopback.data=tcp";
	for (; *settings; settings++) {
		arguments[count++] = "-o";
		arguments[count++] = *settings;
	}
	process_start(process, arguments);
	do {
		ck_assert_msg(process_line(process), "%s", process->line);
	} while (!strstr(process->line, "listening at"));
}

void daemon_start(const char *const settings[])
{
	daemon_start_at(&iwcmd, "socket", settings);
}

void daemon_reload(const char *awaited)
{
	kill(iwcmd.pid, SIGHUP);
	do {
		ck_assert_ptr_nonnull(process_line(&iwcmd));
	} while (!strstr(iwcmd.line, awaited));
}

pid_t daemon_pid(void)
{
	return iwcmd.pid;
}

void daemon_kill(void)
{
	kill(iwcmd.pid, SIGKILL);
	process_finish(&iwcmd);
}

/* Returns how many ids there are. *found gets one that is in state, if any is. */
static size_t survey(enum iwcm_state state, struct iwcm_id_info *found)
{
	struct iwcm_channel *const channel = iwcm_open(NULL, 0);
	struct iwcm_id_info id = { 0 };
	size_t count = 0;

	ck_assert_ptr_nonnull(channel);
	while (iwcm_list_ids(channel, id.number, &id, 1) == 1) {
		if (id.service == IWCM_SERVICE_QP_PORT && id.role == IWCM_ROLE_LISTENER)
			continue;
		count++;
		if (id.state == state)
			*found = id;
	}
	iwcm_close(channel);
	return count;
}

static void pause_within(uint64_t deadline)
{
	ck_assert_msg(clock_now_ns() < deadline, "the daemon's ids never came to be as expected");
	poll(NULL, 0, 2);
}

void await_id_count(size_t count)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	struct iwcm_id_info unused;

	while (survey(IWCM_STATE_CLOSED, &unused) != count)
		pause_within(deadline);
}

struct iwcm_id_info await_state(enum iwcm_state state)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	struct iwcm_id_info found = { 0 };

	for (survey(state, &found); found.number == 0; survey(state, &found))
		pause_within(deadline);
	return found;
}

union iwcm_addr loopback(sa_family_t family)
{
	union iwcm_addr address = { .in6 = { .sin6_family = family } };
	const int fd = socket(family, SOCK_STREAM, 0);

	if (family == AF_INET)
		address.in.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	else
		address.in6.sin6_addr = in6addr_loopback;
	if (fd < 0 || bind(fd, &address.sa, addr_len(&address)) != 0)
		skip_test("no loopback address of this family");
	close(fd);
	return address;
}

static int raw_socket(const union iwcm_addr *address)
{
	const int fd = socket(address->sa.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const struct timeval patience = { .tv_sec = PATIENCE_MS / MS_PER_S };

	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	return fd;
}

union iwcm_addr raw_refusing(void)
{
	const union iwcm_addr address = loopback(AF_INET);

	const int fd = raw_socket(&address);
	ck_assert_int_eq(bind(fd, &address.sa, addr_len(&address)), 0);
	return addr_of_socket(fd);
}

int raw_listen(union iwcm_addr *address)
{
	*address = loopback(AF_INET);

	const int fd = raw_socket(address);
	ck_assert_int_eq(bind(fd, &address->sa, addr_len(address)), 0);
	ck_assert_int_eq(listen(fd, 8), 0);
	*address = addr_of_socket(fd);
	return fd;
}

int raw_accept(int listener)
{
	const int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	ck_assert_int_ge(fd, 0);
	return fd;
}

int raw_connect(const union iwcm_addr *address)
{
	const int fd = raw_socket(address);

	ck_assert_int_eq(connect(fd, &address->sa, addr_len(address)), 0);
	return fd;
}

void raw_send(int fd, const char *hex_text)
{
	const struct bytes bytes = hex(hex_text);

	ck_assert_int_eq(send(fd, bytes.data, bytes.len, MSG_NOSIGNAL), bytes.len);
}

static ssize_t receive(int fd, void *into, size_t len)
{
	ck_assert_int_eq(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, PATIENCE_MS), 1);
	return recv(fd, into, len, MSG_WAITALL);
}

void raw_expect(int fd, const char *hex_text)
{
	struct bytes bytes = hex(hex_text);

	ck_assert_int_eq(receive(fd, bytes.data, bytes.len), bytes.len);
	assert_bytes(bytes.data, bytes.len, hex_text);
}

void raw_expect_fin(int fd)
{
	ck_assert_int_eq(receive(fd, &(char){ 0 }, 1), 0);
}

void raw_expect_reset(int fd)
{
	const int error = receive(fd, &(char){ 0 }, 1) < 0 ? errno : 0;

	ck_assert_int_eq(error, ECONNRESET);
}

void raw_reset(int fd)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
	close(fd);
}
