/* SPDX-License-Identifier: BSD-2-Clause */
#include "fuzz/island.h"

#include <dirent.h>
#include <ftw.h>
#include <iwcm/inspect.h>
#include <net/if.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/clock.h"
#include "iwcmd/daemon.h"

enum {
	PATIENCE_MS = 20000,
	PAUSE_US = 100,
};

static char directory[] = "/tmp/iwcm-fuzz-XXXXXX";
static struct daemon iwcmd;
static struct endpoint endpoint;
static pthread_t thread;
static atomic_bool leaving;
static struct iwcm_channel *observer;
static size_t lasting_descriptors;

static bool enter_namespace(void)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };

	if (unshare(CLONE_NEWNET) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0)
		return false;

	const int fd = socket(AF_INET, SOCK_DGRAM, 0);
	const bool up = ioctl(fd, SIOCSIFFLAGS, &request) == 0;
	close(fd);
	return up;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	return remove(path);
}

/* The daemon takes SIGINT and SIGTERM, so it has to end the process for them. */
static void *serve(void *unused)
{
	require(daemon_run(&iwcmd, &endpoint));
	endpoint_close(&endpoint);
	nftw(directory, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
	if (!leaving)
		_exit(EXIT_FAILURE);
	return NULL;
}

static void leave(void)
{
	leaving = true;
	iwcm_close(observer);
	pthread_kill(thread, SIGINT);
	pthread_join(thread, NULL);
}

const char *island_enter(void)
{
	static const struct config_source source = {
		.path = "/dev/null",
		.overrides = { "log.level=error", "mpa.fallback=yes", "timeouts.close=100ms",
		               "timeouts.timewait=1ms" },
		.override_count = 4,
	};
	char path[sizeof(directory) + sizeof("/socket")];

	if (!enter_namespace())
		return "no network namespace can be made";
	require(mkdtemp(directory));
	snprintf(path, sizeof(path), "%s/socket", directory);
	setenv("IWCM_SOCKET", path, true);
	signal(SIGPIPE, SIG_IGN);
	iwcmd.source = &source;
	require(daemon_configure(&iwcmd) && endpoint_open(&endpoint, path) == 0);
	require(pthread_create(&thread, NULL, serve, NULL) == 0);
	observer = iwcm_open(path, 0);
	require(observer && atexit(leave) == 0);
	return NULL;
}

static uint64_t count_ids(void)
{
	struct iwcm_stats stats;
	uint64_t count = 0;

	require(iwcm_get_stats(observer, &stats) == 0);
	for (size_t i = 0; i < ARRAY_LEN(stats.ids); i++)
		count += stats.ids[i];
	return count;
}

static size_t count_descriptors(void)
{
	DIR *const list = opendir("/proc/self/fd");
	size_t count = 0;

	require(list);
	while (readdir(list))
		count++;
	closedir(list);
	return count;
}

void island_settle(void)
{
	count_ids();
}

static void await_at_most(size_t descriptors)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);

	while (count_ids() > 0) {
		require(clock_now_ns() < deadline && "an id is left");
		usleep(PAUSE_US);
	}
	while (count_descriptors() > descriptors) {
		require(clock_now_ns() < deadline && "a descriptor is left");
		usleep(PAUSE_US);
	}
}

void island_mark(void)
{
	await_at_most(SIZE_MAX);
	lasting_descriptors = count_descriptors();
}

void island_await_empty(void)
{
	await_at_most(lasting_descriptors);
	require(iwcm_clear_fault(observer, 0) == 0);
}
