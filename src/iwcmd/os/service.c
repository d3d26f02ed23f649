/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/os/service.h"

#include <inttypes.h>
#include <string.h>

#include "common/clock.h"
#include "iwcmd/os/log.h"
#include "iwcmd/os/stall.h"

#ifdef HAVE_SYSTEMD
#include <systemd/sd-daemon.h>

/* The stall guard's signal would interrupt a message that has to wait for a busy systemd. */
#define tell(...) (stall_guard_silence(), check_told(sd_notifyf(false, __VA_ARGS__)))

static void check_told(int result)
{
	if (result < 0)
		log_error("cannot notify systemd: %s", strerror(-result));
}

int service_take_sockets(int *fd)
{
	*fd = SD_LISTEN_FDS_START;
	return sd_listen_fds(true);
}

uint64_t service_watchdog_ns(void)
{
	uint64_t us;

	return sd_watchdog_enabled(false, &us) > 0 ? us * NS_PER_US : 0;
}
#else
#define tell(...) ((void)0)

int service_take_sockets(int *fd)
{
	*fd = -1;
	return 0;
}

uint64_t service_watchdog_ns(void)
{
	return 0;
}
#endif

void service_tell_ready(const char *status)
{
	tell("READY=1\nSTATUS=%s", status);
}

void service_tell_reloading(void)
{
	tell("RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_now_ns() / NS_PER_US);
}

void service_tell_stopping(void)
{
	tell("STOPPING=1");
}

void service_tell_alive(void)
{
	tell("WATCHDOG=1");
}
