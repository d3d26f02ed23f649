/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/daemon.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "common/clock.h"
#include "iwcmd/door.h"
#include "iwcmd/fault.h"
#include "iwcmd/id.h"
#include "iwcmd/link.h"
#include "iwcmd/service.h"
#include "iwcmd/stall.h"
#include "iwcmd/tls_policy.h"
#include "iwcmd/watch.h"

enum {
	AWAKE_US = 100,
};

bool timer_start(struct event *timer, uint64_t delay_ns)
{
	const struct timeval delay = {
		.tv_sec = (time_t)(delay_ns / NS_PER_S),
		.tv_usec = (suseconds_t)(delay_ns % NS_PER_S / NS_PER_US),
	};

	return evtimer_add(timer, &delay) == 0;
}

static bool is_idle(const struct daemon *daemon)
{
	return LIST_EMPTY(&daemon->links) && !daemon->ids && TAILQ_EMPTY(&daemon->faults);
}

void daemon_check_idle(struct daemon *daemon)
{
	if (daemon->on_demand && is_idle(daemon))
		timer_start(daemon->idle_timer, daemon->config.idle_ms * NS_PER_MS);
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

bool daemon_configure(struct daemon *daemon)
{
	struct config config;
	struct tls_context *tls;

	if (!config_load(&config, daemon->source, daemon->config.path) ||
	    !tls_policy_load(&config.tls, &tls))
		return false;
	tls_context_free(daemon->tls);
	daemon->tls = tls;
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
	daemon_check_idle(daemon);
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

static void on_pause_over(evutil_socket_t fd, short what, void *context)
{
	const struct daemon *const daemon = context;

	event_add(daemon->socket_event, NULL);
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

static bool start(struct daemon *daemon)
{
	struct event_base *const base = daemon->base;

	daemon->watch_event =
		event_new(base, daemon->watch_fd, EV_READ | EV_PERSIST, watch_on_ready, daemon);
	daemon->socket_event =
		event_new(base, daemon->socket_fd, EV_READ | EV_PERSIST, door_on_client, daemon);
	daemon->socket_pause = evtimer_new(base, on_pause_over, daemon);
	daemon->idle_timer = evtimer_new(base, on_idle, daemon);
	daemon->watchdog_timer = evtimer_new(base, on_watchdog, daemon);
	return stall_guard_open() && daemon->watch_event && daemon->socket_event &&
	       daemon->socket_pause && daemon->idle_timer && daemon->watchdog_timer &&
	       catch_signals(daemon) && event_add(daemon->watch_event, NULL) == 0 &&
	       event_add(daemon->socket_event, NULL) == 0;
}

/* Only our copies of the sockets are closed, so established connections live on. */
static void stop(struct daemon *daemon)
{
	struct event *const events[] = { daemon->signals[0],   daemon->signals[1],
		                         daemon->signals[2],   daemon->watch_event,
		                         daemon->socket_event, daemon->socket_pause,
		                         daemon->idle_timer,   daemon->watchdog_timer };

	daemon->on_demand = false;
	HASH_CLEAR(by_tuple, daemon->cm.dialling);
	HASH_CLEAR(by_tuple, daemon->cm.rejoining);
	HASH_CLEAR(by_qp, daemon->cm.qps);
	faults_free(daemon);
	stall_guard_enter();
	while (daemon->ids)
		id_free(daemon->ids);
	while (!LIST_EMPTY(&daemon->links))
		link_free(LIST_FIRST(&daemon->links));
	stall_guard_leave();
	stall_guard_close();
	users_free(daemon);
	for (size_t i = 0; i < ARRAY_LEN(events); i++) {
		if (events[i])
			event_free(events[i]);
	}
	event_base_free(daemon->base);
	close(daemon->watch_fd);
}

/*
 * The next step of a connection's set-up usually comes within microseconds, and being woken for it
 * would cost its sender more than that. So after one we look again for a moment before we sleep.
 */
static bool loop(struct daemon *daemon)
{
	uint64_t awake_until_ns = 0;
	int result = 0;

	while (result == 0 && !event_base_got_break(daemon->base)) {
		const bool awake = clock_now_ns() < awake_until_ns;

		daemon->stepped = false;
		result = event_base_loop(daemon->base, EVLOOP_ONCE | (awake ? EVLOOP_NONBLOCK : 0));
		if (daemon->stepped)
			awake_until_ns = clock_now_ns() + AWAKE_US * NS_PER_US;
		else if (awake)
			sched_yield();
	}
	return result == 0;
}

bool daemon_run(struct daemon *daemon, const struct endpoint *endpoint)
{
	daemon->socket_fd = endpoint->fd;
	daemon->uid = geteuid();
	daemon->descriptor_limit = (uint32_t)getdtablesize();
	daemon->started_ns = clock_now_ns();
	TAILQ_INIT(&daemon->faults);
	daemon->cm = (struct cm){ .settings = &daemon->config.cm, .host = &id_host };
	daemon->watch_fd = epoll_create1(EPOLL_CLOEXEC);
	daemon->base = event_base_new();

	bool done = daemon->watch_fd >= 0 && daemon->base && start(daemon);
	if (done) {
		log_info("version " PACKAGE_VERSION ", pid %d, listening at %s", getpid(),
		         endpoint->address.sun_path);
		service_tell_ready("");
		timer_start(daemon->watchdog_timer, 0);
		daemon_check_idle(daemon);
		done = loop(daemon);
		service_tell_stopping();
	}
	if (!done)
		log_error("the event loop failed: %s", strerror(errno));
	if (daemon->base)
		stop(daemon);
	return done;
}
