/* SPDX-License-Identifier: BSD-2-Clause */
/* Which of two reasons for the end of a connection counts. */
#include <iwcm/iwcm.h>

#include "common/cause.h"
#include "support/test.h"

enum source_set {
	NOWHERE = 0,
	IN_DAEMON = 1 << CAUSE_DAEMON_FOUND,
	IN_DATA_PATH = 1 << CAUSE_DATA_PATH_FOUND,
	AS_REPORT = 1 << CAUSE_DATA_PATH_REPORT,
	ALWAYS = IN_DAEMON | IN_DATA_PATH | AS_REPORT,
};

#define OURS(name)                                                                                 \
	{                                                                                          \
		.reason = IWCM_REASON_##name                                                       \
	}
#define PARTNERS(name)                                                                             \
	{                                                                                          \
		.reason = IWCM_REASON_##name, .from_partner = true                                 \
	}

static const struct {
	struct iwcm_cause recorded;
	enum iwcm_reason next;
	enum source_set replaces;
} pairs[] = {
	{ OURS(LOCAL_CLOSE), IWCM_REASON_PEER_CLOSED, NOWHERE },
	{ OURS(LOCAL_CLOSE), IWCM_REASON_OWNER_DIED, NOWHERE },
	{ OURS(LOCAL_CLOSE), IWCM_REASON_RESET, ALWAYS },
	{ OURS(LOCAL_CLOSE), IWCM_REASON_TRUNCATED, ALWAYS },
	{ OURS(PEER_CLOSED), IWCM_REASON_LOCAL_CLOSE, AS_REPORT },
	{ OURS(PEER_CLOSED), IWCM_REASON_OPERATOR, NOWHERE },
	{ OURS(PEER_CLOSED), IWCM_REASON_RESET, IN_DAEMON | AS_REPORT },
	{ OURS(PEER_CLOSED), IWCM_REASON_TERMINATE_RECEIVED, ALWAYS },
	{ OURS(OPERATOR), IWCM_REASON_LOCAL_CLOSE, NOWHERE },
	{ OURS(OPERATOR), IWCM_REASON_RESET, IN_DAEMON | IN_DATA_PATH },
	{ OURS(OPERATOR), IWCM_REASON_CLOSE_TIMEOUT, ALWAYS },
	{ OURS(RESET), IWCM_REASON_LOCAL_CLOSE, NOWHERE },
	{ OURS(RESET), IWCM_REASON_TRUNCATED, NOWHERE },
	{ OURS(RESET), IWCM_REASON_TERMINATE_RECEIVED, ALWAYS },
	{ OURS(RESET), IWCM_REASON_TERMINATE_SENT, ALWAYS },
	{ OURS(TERMINATE_SENT), IWCM_REASON_TERMINATE_RECEIVED, NOWHERE },
	{ OURS(TERMINATE_SENT), IWCM_REASON_RESET, NOWHERE },
	{ OURS(ABORTED), IWCM_REASON_TERMINATE_RECEIVED, NOWHERE },
	{ PARTNERS(TERMINATE_SENT), IWCM_REASON_TERMINATE_RECEIVED, ALWAYS },
	{ PARTNERS(ABORTED), IWCM_REASON_TRUNCATED, ALWAYS },
	{ PARTNERS(ABORTED), IWCM_REASON_RESET, NOWHERE },
	{ PARTNERS(ABORTED), IWCM_REASON_LOCAL_CLOSE, NOWHERE },
};

static unsigned int where_it_replaces(struct iwcm_cause recorded, enum iwcm_reason next)
{
	unsigned int set = NOWHERE;

	for (enum cause_source source = 0; source <= CAUSE_DATA_PATH_REPORT; source++)
		set |= (unsigned int)cause_yields_to(&recorded, next, source) << source;
	return set;
}

START_TEST(the_first_reason_stands_unless_the_next_says_more)
{
	ck_assert_uint_eq(where_it_replaces(pairs[_i].recorded, pairs[_i].next),
	                  pairs[_i].replaces);
}

START_TEST(every_reason_replaces_none_but_not_itself)
{
	for (enum iwcm_reason reason = IWCM_REASON_NONE + 1; reason < REASON_COUNT; reason++) {
		const struct iwcm_cause cause = { .reason = reason };

		ck_assert_uint_eq(where_it_replaces((struct iwcm_cause)OURS(NONE), reason), ALWAYS);
		ck_assert_uint_eq(where_it_replaces(cause, IWCM_REASON_NONE), NOWHERE);
		ck_assert_uint_eq(where_it_replaces(cause, reason), NOWHERE);
	}
}

void add_tests(TCase *tests)
{
	add_table_test(tests, the_first_reason_stands_unless_the_next_says_more, pairs);
	tcase_add_test(tests, every_reason_replaces_none_but_not_itself);
}
