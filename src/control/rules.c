/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/rules.h"

#include "common/cause.h"
#include "common/clock.h"
#include "common/descriptor.h"
#include "control/alarm.h"
#include "control/qp_number.h"
#include "events/async.h"
#include "libiwcm/device.h"
#include "tap/faults.h"
#include "tap/say.h"
#include "tap/tap.h"

/* They are too large for a program's stack. Returns NULL on failure. */
static struct iwcm_fault *fetch(struct iwcm_channel *channel, size_t *count)
{
	struct iwcm_fault *const faults = calloc(IWCM_MAX_FAULTS, sizeof(*faults));
	const ssize_t found = faults ? iwcm_list_faults(channel, faults) : -1;

	*count = 0;
	for (ssize_t i = 0; i < found; i++) {
		if (fault_is_for_devices(&faults[i]))
			faults[(*count)++] = faults[i];
	}
	return faults;
}

bool rules_are_waiting(void)
{
	const struct cancel_mode mode = cancel_forbid();
	struct iwcm_channel *const channel = iwcm_open(NULL, 0);
	size_t count = 0;

	if (channel)
		free(fetch(channel, &count));
	iwcm_close(channel);
	cancel_allow(mode);
	return count > 0;
}

static void retap_all(void)
{
	for (struct numbered_endpoint *qp = qp_number_first(); qp; qp = qp->hh.next)
		endpoint_retap(&qp->endpoint, tap_attach);
}

static void review_port(struct alarm *alarm)
{
	const bool was_cut = faults_cut_port();
	const uint64_t next_ns = faults_review_port();

	if (next_ns == NEVER)
		alarm_cancel(alarm);
	else
		alarm_set(alarm, (uint32_t)clock_ms_until(next_ns));
	if (faults_cut_port() == was_cut)
		return;
	say(NO_SUBJECT, was_cut ? "the injected fault is over, and the port is active again"
	                        : "a fault is injected: the port is down");
	async_raise_on_port(was_cut ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
	retap_all();
}

static void adopt(struct iwcm_channel *channel, const struct iwcm_fault *faults, size_t count)
{
	struct offer offers[IWCM_MAX_FAULTS];
	size_t offered = 0;

	for (size_t i = 0; i < count; i++) {
		const int fd = device_open_tally(channel, faults[i].number);

		if (fd >= 0)
			offers[offered++] = (struct offer){ &faults[i], fd };
	}
	faults_set(offers, offered);
	for (size_t i = 0; i < offered; i++)
		descriptor_close(offers[i].tally_fd);
}

void rules_refresh(struct iwcm_channel *channel)
{
	static struct alarm port_alarm = { .ring = review_port };
	const bool had_faults = faults_exist();
	size_t count;
	struct iwcm_fault *const faults = fetch(channel, &count);

	if (!faults)
		return;
	adopt(channel, faults, count);
	free(faults);
	if (!had_faults && !faults_exist())
		return;
	retap_all();
	review_port(&port_alarm);
}
