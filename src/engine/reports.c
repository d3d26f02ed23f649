/* SPDX-License-Identifier: BSD-2-Clause */
#include "engine/reports.h"

#include <sys/eventfd.h>

#include "common/descriptor.h"
#include "common/lock.h"
#include "common/syscalls.h"

static struct lock lock = LOCK_INITIALIZER;
static TAILQ_HEAD(, report) queue = TAILQ_HEAD_INITIALIZER(queue);
static bool expected;
static int wake_fd = -1;

int reports_open(void)
{
	lock_take(&lock);
	if (wake_fd < 0)
		wake_fd = descriptor_keep(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	lock_release(&lock);
	return wake_fd;
}

void reports_wake(void)
{
	sys_write(wake_fd, &(eventfd_t){ 1 }, sizeof(eventfd_t));
}

void reports_clear_wake(void)
{
	sys_read(wake_fd, &(eventfd_t){ 0 }, sizeof(eventfd_t));
}

void reports_add(struct report *report)
{
	lock_take(&lock);

	const bool wakes = TAILQ_EMPTY(&queue) && !expected && wake_fd >= 0;
	if (!report->is_queued)
		TAILQ_INSERT_TAIL(&queue, report, siblings);
	report->is_queued = true;
	lock_release(&lock);
	if (wakes)
		reports_wake();
}

static void dequeue(struct report *report)
{
	if (report->is_queued)
		TAILQ_REMOVE(&queue, report, siblings);
	report->is_queued = false;
}

void reports_withdraw(struct report *report)
{
	lock_take(&lock);
	dequeue(report);
	lock_release(&lock);
}

void reports_expect(void)
{
	lock_take(&lock);
	expected = true;
	lock_release(&lock);
}

static struct report *take_report(void)
{
	lock_take(&lock);

	struct report *const report = TAILQ_FIRST(&queue);
	if (report)
		dequeue(report);
	expected = report;
	lock_release(&lock);
	return report;
}

void reports_deliver(void)
{
	for (struct report *report; (report = take_report());)
		report->deliver(report);
}

void reports_before_fork(void)
{
	lock_take(&lock);
}

void reports_after_fork(bool in_child)
{
	if (in_child && wake_fd >= 0) {
		descriptor_close(wake_fd);
		wake_fd = -1;
	}
	/* They are for the parent to deliver. */
	while (in_child && !TAILQ_EMPTY(&queue))
		dequeue(TAILQ_FIRST(&queue));
	lock_release(&lock);
}
