/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How engines tell the control thread that something has changed, without waiting for it. The
 * thread that holds the link's lock delivers the reports.
 */
#ifndef ENGINE_REPORTS_H
#define ENGINE_REPORTS_H

#include <stdbool.h>
#include <sys/queue.h>

struct report {
	void (*deliver)(struct report *report);
	bool is_queued;
	TAILQ_ENTRY(report) siblings;
};

/* Returns a descriptor that is readable when there is cause to deliver, or -1 with errno. */
int reports_open(void);

/* Both do nothing if it is so already. */
void reports_add(struct report *report);
void reports_withdraw(struct report *report);

/* Makes the descriptor readable, and no longer so. */
void reports_wake(void);
void reports_clear_wake(void);

/* The caller will deliver before long, so until then new reports need wake nobody. */
void reports_expect(void);
void reports_deliver(void);

void reports_before_fork(void);
void reports_after_fork(bool in_child);

#endif
