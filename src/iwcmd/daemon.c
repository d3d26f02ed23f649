/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/daemon.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "iwcmd/connections/fault.h"
#include "iwcmd/connections/mapper.h"
#include "iwcmd/os/service.h"
#include "iwcmd/os/stall.h"
#include "iwcmd/os/timer.h"
#include "iwcmd/tls/policy.h"

enum {
	AWAKE_US = 100,
};

static bool is_idle(const struct daemon *daemon)
{
	return LIST_EMPTY(&daemon->clients.links) && !daemon->connections.ids &&
	       TAILQ_EMPTY(&daemon->connections.faults);
}

static void check_idle(struct daemon *daemon)
{
	if (daemon->on_demand && LIST_EMPTY(&daemon->clients.links))
		faults_review(&daemon->connections);
	if (daemon->on_demand && is_idle(daemon))
		timer_start(daemon->idle_timer, daemon->config.idle_ms * NS_PER_MS);
}

static void on_release(struct clients *clients)
{
	check_idle(CONTAINER_OF(clients, struct daemon, clients));
}

static void on_idle(evutil_socket_t fd, short what, void *context)
{
	struct daemon *const daemon = context;

	if (is_idle(daemon))
		event_base_loopbreak(daemon->base);
}

static void on_stop_signal(evutil_socket_t number, short what, void *context)
{
	const struct daemon *const daemon = context;

	event_base_loopbreak(daemon->base);
}

static void on_input(evutil_socket_t fd, short what, void *context)
{
	const struct daemon *const daemon = context;
	char ignored[PIPE_BUF];
	const ssize_t len = read(fd, ignored, sizeof(ignored));

	if (len == 0 || (len < 0 && errno != EINTR && errno != EAGAIN))
		event_base_loopbreak(daemon->base);
}

static bool watch_input(struct daemon *daemon)
{
	daemon->input =
		event_new(daemon->base, STDIN_FILENO, EV_READ | EV_PERSIST, on_input, daemon);
	return daemon->input && event_add(daemon->input, NULL) == 0;
}

bool daemon_configure(struct daemon *daemon)
{
	struct config config;
	struct tls_context *tls;

	if (!config_load(&config, daemon->source, daemon->config.path) ||
	    !tls_policy_load(&config.tls, &tls))
		return false;
	tls_context_free(daemon->connections.tls);
	daemon->connections.tls = tls;
	daemon->config = config;
	log_set_level(config.log_level);
	return true;
}

static void on_reload_signal(evutil_socket_t number, short what, void *context)
{
	static const char refused[] = "the new settings were refused, and the old ones stay";
	struct daemon *const daemon = context;

	stall_guard_silence();
	service_tell_reloading();
	if (!daemon_configure(daemon)) {
		log_error("%s", refused);
		service_tell_ready(refused);
		return;
	}
	if (!daemon->config.portmap)
		mappers_stop(&daemon->connections);
	check_idle(daemon);
	log_info("reloaded the settings from %s",
	         *daemon->config.path ? daemon->config.path : "no file");
	service_tell_ready("");
}

/* This runs in the event loop, so it stops when that does. */
static void on_watchdog(evutil_socket_t fd, short what, void *context)
{
	const struct daemon *const daemon = context;
	const uint64_t limit_ns = service_watchdog_ns();

	if (limit_ns == 0)
		return;
	service_tell_alive();
	timer_start(daemon->watchdog_timer, limit_ns / 2);
}

static bool catch_signals(struct daemon *daemon)
{
	static const struct {
		int number;
		event_callback_fn handler;
	} caught[SIGNALS_CAUGHT] = {
		{ SIGTERM, on_stop_signal },
		{ SIGINT, on_stop_signal },
		{ SIGHUP, on_reload_signal },
	};

	for (size_t i = 0; i < SIGNALS_CAUGHT; i++) {
		daemon->signals[i] =
			evsignal_new(daemon->base, caught[i].number, caught[i].handler, daemon);
		if (!daemon->signals[i] || event_add(daemon->signals[i], NULL) != 0)
			return false;
	}
	return true;
}

static bool start(struct daemon *daemon, int socket_fd)
{
	clients_init(&daemon->clients, &daemon->config, daemon->base, on_release);
	daemon->idle_timer = evtimer_new(daemon->base, on_idle, daemon);
	daemon->watchdog_timer = evtimer_new(daemon->base, on_watchdog, daemon);
	return connections_open(&daemon->connections, &daemon->clients) && daemon->idle_timer &&
	       daemon->watchdog_timer && catch_signals(daemon) &&
	       (!daemon->until_eof || watch_input(daemon)) &&
	       admission_open(&daemon->admission, &daemon->connections, socket_fd);
}

static void stop(struct daemon *daemon)
{
	struct event *const events[] = { daemon->signals[0],     daemon->signals[1],
		                         daemon->signals[2],     daemon->idle_timer,
		                         daemon->watchdog_timer, daemon->input };

	daemon->on_demand = false;
	admission_close(&daemon->admission);
	stall_guard_enter();
	connections_close(&daemon->connections);
	clients_free(&daemon->clients);
	stall_guard_leave();
	stall_guard_close();
	for (size_t i = 0; i < ARRAY_LEN(events); i++) {
		if (events[i])
			event_free(events[i]);
	}
	event_base_free(daemon->base);
}

/*
 * The next step of a connection's set-up usually comes within microseconds, and waking us for it
 * would cost its sender more than that. So after each step we poll for a moment before we sleep.
 */
static bool loop(struct daemon *daemon)
{
	uint64_t awake_until_ns = 0;
	int result = 0;

	while (result == 0 && !event_base_got_break(daemon->base)) {
		const bool awake = clock_now_ns() < awake_until_ns;

		daemon->connections.stepped = false;
		result = event_base_loop(daemon->base, EVLOOP_ONCE | (awake ? EVLOOP_NONBLOCK : 0));
		if (daemon->connections.stepped)
			awake_until_ns = clock_now_ns() + AWAKE_US * NS_PER_US;
		else if (awake)
			sched_yield();
	}
	return result == 0;
}

static void guard_against_stalls(void)
{
	if (!stall_guard_open())
		log_error("timer_create: %s; a client that makes its socket blocking can stall the "
		          "daemon",
		          strerror(errno));
}

bool daemon_run(struct daemon *daemon, const struct endpoint *endpoint)
{
	daemon->base = event_base_new();

	bool done = daemon->base && start(daemon, endpoint->fd);
	if (done) {
		log_info("version " PACKAGE_VERSION ", pid %d, listening at %s", getpid(),
		         endpoint->address.sun_path);
		guard_against_stalls();
		service_tell_ready("");
		timer_start(daemon->watchdog_timer, 0);
		check_idle(daemon);
		done = loop(daemon);
		service_tell_stopping();
	}
	if (!done)
		log_error("the event loop failed: %s", strerror(errno));
	if (daemon->base)
		stop(daemon);
	return done;
}
