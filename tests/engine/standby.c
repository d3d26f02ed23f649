/* SPDX-License-Identifier: BSD-2-Clause */
/* The rule of standby.h, on a clock that the test moves. */
#include "engine/standby.h"

#include "support/test.h"

#define GAP_NS (500 * NS_PER_US)

static struct standby standby;
static uint64_t now_ns = NS_PER_S;

static bool mark_after(uint64_t gap_ns)
{
	standby_mark(&standby, now_ns += gap_ns);
	return standby.state == STANDBY_BACK;
}

static bool look(bool found_work)
{
	now_ns = standby_deadline(&standby);
	standby_look(&standby, now_ns, found_work);
	return standby.state == STANDBY_BACK;
}

/* Returns for how many milliseconds it refuses to stand back. */
static unsigned int wait_out_penalty(void)
{
	unsigned int ms = 0;

	for (;; ms++, now_ns += NS_PER_MS) {
		standby_program_lags(&standby, now_ns);
		if (standby.state == STANDBY_BACK)
			return ms;
	}
}

START_TEST(each_32_calls_make_a_mark)
{
	for (int i = 0; i < 2; i++) {
		ck_assert(!standby_count(&standby, 31));
		ck_assert(standby_count(&standby, 1));
		mark_after(0);
	}
}

START_TEST(two_quick_marks_in_a_row_make_it_stand_back)
{
	ck_assert(!mark_after(0) && !mark_after(GAP_NS));
	ck_assert(!mark_after(GAP_NS + 1) && !mark_after(GAP_NS));
	ck_assert_uint_eq(standby_deadline(&standby), NEVER);
	ck_assert(mark_after(GAP_NS));
	ck_assert_uint_eq(standby_deadline(&standby), now_ns + NS_PER_MS);
}

START_TEST(it_returns_at_once_for_a_program_that_sleeps_and_counts_afresh)
{
	ck_assert(!mark_after(0) && !mark_after(1) && mark_after(1));
	standby_program_sleeps(&standby);
	ck_assert_uint_eq(standby_deadline(&standby), NEVER);
	ck_assert(!mark_after(1) && mark_after(1));
}

START_TEST(a_look_ends_it_if_the_last_mark_is_old)
{
	standby_program_lags(&standby, now_ns);
	standby_look(&standby, now_ns + NS_PER_MS - 1, true);
	ck_assert(mark_after(NS_PER_MS - GAP_NS) && look(true));
	ck_assert_uint_eq(standby_deadline(&standby), now_ns + NS_PER_MS);
	ck_assert(mark_after(NS_PER_MS - GAP_NS - 1) && !look(false));
	ck_assert_uint_eq(wait_out_penalty(), 0);
}

START_TEST(work_left_waiting_bars_it_for_ever_longer)
{
	static const unsigned int ms[] = { 0, 4, 8, 16, 32, 64, 128, 256, 512, 1000, 1000 };

	for (size_t i = 0; i < ARRAY_LEN(ms); i++) {
		ck_assert_uint_eq(wait_out_penalty(), ms[i]);
		ck_assert(!look(true));
	}
	ck_assert(!mark_after(1) && !mark_after(1) && !mark_after(1));
}

START_TEST(a_good_look_takes_a_millisecond_off)
{
	wait_out_penalty();
	look(true);
	wait_out_penalty();
	ck_assert(mark_after(GAP_NS) && look(false) && !look(true));
	ck_assert_uint_eq(wait_out_penalty(), 2 * (4 - 1ULL));
}

/* Returns how many waits have slept at once. */
static unsigned int wait_until_it_tries(bool catches_event)
{
	unsigned int sleeps = 0;

	while (standby_begin_wait(&standby, now_ns) == 0)
		sleeps++;
	ck_assert_int_eq(standby.state, STANDBY_BACK);
	standby_end_wait(&standby, catches_event ? WAIT_CAUGHT : WAIT_MISSED);
	ck_assert(standby.catches_events == catches_event);
	return sleeps;
}

START_TEST(one_that_keeps_sharing_its_processor_goes_back_to_sleeping)
{
	unsigned int tries = 0;

	for (; tries < 1000 && standby_begin_wait(&standby, now_ns) != 0; tries++)
		standby_end_wait(&standby, WAIT_CAUGHT_LATE);
	ck_assert_uint_eq(tries, 64 + 1);
	ck_assert_uint_eq(wait_until_it_tries(true), 0);
	ck_assert_uint_eq(wait_until_it_tries(true), 0);
}

START_TEST(a_program_whose_events_come_late_tries_for_them_ever_less)
{
	ck_assert_uint_eq(standby_begin_wait(&standby, now_ns), now_ns + 100 * NS_PER_US);
	ck_assert_uint_eq(wait_until_it_tries(false), 0);
	for (unsigned int sleeps = 1; sleeps <= 256; sleeps *= 2)
		ck_assert_uint_eq(wait_until_it_tries(false), sleeps);
	ck_assert_uint_eq(wait_until_it_tries(true), 256);
	ck_assert_uint_eq(wait_until_it_tries(true), 0);
	standby_program_sleeps(&standby);
	ck_assert(!standby.catches_events);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, each_32_calls_make_a_mark);
	tcase_add_test(tests, two_quick_marks_in_a_row_make_it_stand_back);
	tcase_add_test(tests, it_returns_at_once_for_a_program_that_sleeps_and_counts_afresh);
	tcase_add_test(tests, a_look_ends_it_if_the_last_mark_is_old);
	tcase_add_test(tests, work_left_waiting_bars_it_for_ever_longer);
	tcase_add_test(tests, a_good_look_takes_a_millisecond_off);
	tcase_add_test(tests, one_that_keeps_sharing_its_processor_goes_back_to_sleeping);
	tcase_add_test(tests, a_program_whose_events_come_late_tries_for_them_ever_less);
}
