/* SPDX-License-Identifier: BSD-2-Clause */
#include "tap/strict.h"

#include <errno.h>
#include <isa-l/crc64.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tap/say.h"
#include "tap/tools.h"

/* Most delays are short, to keep a test quick. A few outlast what a program does meanwhile. */
enum {
	SHORT_DELAY_NS = 100 * 1000,
	LONG_DELAY_NS = 2000 * 1000,
	LONG_ONE_IN = 31,
	KIB = 1024,
};

static _Atomic uint64_t pinned;

uint64_t strict_delay_ns(uint64_t qp_order, uint64_t index, enum stage stage)
{
	const uint64_t inputs[] = { tools()->seed, qp_order, index, stage };
	const uint64_t dice = crc64_ecma_refl(0, (const uint8_t *)inputs, sizeof(inputs));

	return 1 + dice / LONG_ONE_IN % (dice % LONG_ONE_IN == 0 ? LONG_DELAY_NS : SHORT_DELAY_NS);
}

/* As in the kernel, a page counts once for each region that has it. */
static uint64_t span_of(const void *memory, size_t len)
{
	const size_t page_size = (size_t)sysconf(_SC_PAGESIZE);

	return roundup((uintptr_t)memory % page_size + len, page_size);
}

static uint64_t limit_kib(void)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	return tools()->memlock_kib ? tools()->memlock_kib : limit.rlim_cur / KIB;
}

int strict_pin(const char *call, const void *memory, size_t len)
{
	const uint64_t span = span_of(memory, len);
	const uint64_t total_kib = (pinned += span) / KIB;

	if (total_kib <= limit_kib())
		return 0;
	pinned -= span;
	return say_refusal(
		call, ENOMEM,
		"under --strict, regions of %ju KiB in all are more than the %ju KiB of %s",
		(uintmax_t)total_kib, (uintmax_t)limit_kib(),
		tools()->memlock_kib ? "--memlock" : "ulimit -l");
}

void strict_unpin(const void *memory, size_t len)
{
	pinned -= span_of(memory, len);
}
