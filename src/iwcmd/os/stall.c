/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/os/stall.h"

#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "common/util.h"

#define TICK_NS (2 * NS_PER_MS)

static timer_t timer;
static bool is_open;
static volatile sig_atomic_t ticking;
static volatile sig_atomic_t working;

static void set_ticking(bool on)
{
	const struct timespec period = { .tv_nsec = on ? TICK_NS : 0 };

	ticking = on;
	timer_settime(timer, 0, &(struct itimerspec){ period, period }, NULL);
}

static void on_tick(int number)
{
	if (!working)
		stall_guard_silence();
}

static void on_thread_tick(int number)
{
}

/* Makes a timer whose signal goes to the calling thread. */
static bool make_timer(timer_t *made, int number, void (*handler)(int))
{
	const struct sigaction without_restart = { .sa_handler = handler };
	struct sigevent tick = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = number };
	sigset_t signals;

	tick._sigev_un._tid = gettid(); /* glibc has no other name for it */
	sigemptyset(&signals);
	sigaddset(&signals, number);
	return sigaction(number, &without_restart, NULL) == 0 &&
	       pthread_sigmask(SIG_UNBLOCK, &signals, NULL) == 0 &&
	       timer_create(CLOCK_MONOTONIC, &tick, made) == 0;
}

bool stall_guard_open(void)
{
	is_open = make_timer(&timer, SIGRTMIN, on_tick);
	return is_open;
}

void stall_guard_run_in_thread(void (*work)(void *context), void *context)
{
	const struct timespec period = { .tv_nsec = TICK_NS };
	timer_t own;
	const bool guarded = make_timer(&own, SIGRTMIN + 1, on_thread_tick);

	if (guarded)
		timer_settime(own, 0, &(struct itimerspec){ period, period }, NULL);
	work(context);
	if (guarded)
		timer_delete(own);
}

void stall_guard_close(void)
{
	stall_guard_silence();
	if (is_open)
		timer_delete(timer);
	is_open = false;
}

void stall_guard_enter(void)
{
	working = true;
	if (is_open && !ticking)
		set_ticking(true);
}

void stall_guard_leave(void)
{
	working = false;
}

void stall_guard_silence(void)
{
	if (ticking)
		set_ticking(false);
}
