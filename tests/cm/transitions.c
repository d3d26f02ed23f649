/* SPDX-License-Identifier: BSD-2-Clause */
/* The state machine: every state against every input, on a host that only takes notes. */
#include <errno.h>
#include <iwcm/iwcm.h>
#include <string.h>

#include "cm/cm.h"
#include "support/test.h"

static const struct cm_settings settings = { .revision = MPA_REVISION_2,
	                                     .rtr_set = MPA_RTR_READ,
	                                     .request_ms = 1,
	                                     .reply_ms = 2000,
	                                     .answer_ms = 3,
	                                     .close_ms = 4,
	                                     .timewait_ms = 5 };
static struct cm_node listener;
static struct cm_node node;
static struct cm_actions last;
static unsigned int events;
static bool released;

static int perform(struct cm_node *which, const struct cm_actions *actions)
{
	if (which == &node) {
		last = *actions;
		events += actions->event != IWCM_EVENT_NONE;
	}
	return 0;
}

static void release(struct cm_node *which)
{
	released |= which == &node;
}

static const struct cm_host host = { perform, release };
static struct cm cm = { .settings = &settings, .host = &host };

static int feed(struct cm_node *to, enum cm_input_kind kind, bool rejected)
{
	static const struct iwcm_abi_params params = { .flags = IWCM_CONN_RETRY_REFUSED,
		                                       .rtr_set = IWCM_RTR_ALL };
	const struct mpa_frame frame = { .revision = MPA_REVISION_2,
		                         .rejected = rejected,
		                         .enhanced = true,
		                         .peer_to_peer = true,
		                         .rtr_set = MPA_RTR_READ };
	const struct cm_input input = {
		.kind = kind,
		.reason = kind == CM_IN_BAD_FRAME ? IWCM_REASON_BAD_KEY
		          : kind == CM_IN_DESTROY ? IWCM_REASON_ID_DESTROYED
		                                  : IWCM_REASON_NONE,
		.error = kind == CM_IN_TCP_ERROR ? ECONNRESET : 0,
		.params = &params,
		.frame = &frame,
		.earlier = &(struct iwcm_abi_restore){ .flags = 0 },
	};

	return cm_dispatch(to, &input, 0);
}

#define END CM_INPUT_COUNT
#define DIAL CM_IN_CONNECT, CM_IN_TCP_CONNECTED
#define CONNECTED DIAL, CM_IN_FRAME
#define REQUESTED CM_IN_TCP_ACCEPTED, CM_IN_FRAME

/*
 * A row has the way to its state, and a cell for each input in the order of enum cm_input_kind.
 * A cell is "." for a refusal, or the next state's letter, followed by the event's if there is one.
 */
static const char state_letters[] = "ILSEQRJAT12WKCZDX";
static const char event_letters[] = " qherucdt";

/* clang-format off */
static const struct {
	enum iwcm_role role;
	enum cm_input_kind way[8];
	const char *cells;
} rows[CM_STATE_COUNT - 1] = {
	/*        from the owner          | from the socket           | timer... | restore | mapper */
	[IWCM_STATE_INITED] = { IWCM_ROLE_ACTIVE, { END },
		"L  S  .  .  .  Xc Xc X     E  .  .  .  .  .  .  .  .     Xu .  .        T         .  ." },
	[IWCM_STATE_LISTENING] = { IWCM_ROLE_LISTENER, { CM_IN_LISTEN, END },
		".  .  .  .  .  .  Xc X     .  .  .  .  .  .  .  .  Xc    .  .  .        .         .  ." },
	[IWCM_STATE_SYN_SENT] = { IWCM_ROLE_ACTIVE, { CM_IN_CONNECT, END },
		".  .  .  .  .  Xc Xc X     .  Q  .  .  .  .  .  .  Xr    Xu .  .        .         S  ." },
	[IWCM_STATE_ESTABLISHED] = { IWCM_ROLE_PASSIVE, { CM_IN_TCP_ACCEPTED, END },
		".  .  .  .  .  .  Xc .     .  .  Rq Xc .  .  Xc .  Xc    Xc .  X        .         .  ." },
	[IWCM_STATE_MPAREQ_SENT] = { IWCM_ROLE_ACTIVE, { DIAL, END },
		".  .  .  .  .  Xc Xc X     .  .  Te Xc .  .  Xr .  Xr    Xu .  .        .         Q  ." },
	[IWCM_STATE_MPAREQ_RCVD] = { IWCM_ROLE_PASSIVE, { REQUESTED, END },
		".  .  Ah 1  .  .  Xc 1     .  .  .  Xc .  .  Xc .  Xc    Xc Rq D        .         .  ." },
	[IWCM_STATE_MPAREJ_RCVD] = { IWCM_ROLE_ACTIVE, { CONNECTED, END },
		".  .  .  .  .  .  X  .     .  .  .  .  .  .  X  X  X     X  .  .        .         .  ." },
	[IWCM_STATE_ACCEPTING] = { IWCM_ROLE_PASSIVE, { REQUESTED, CM_IN_ACCEPT, END },
		".  .  .  .  Te 1c Xc 1     .  .  .  .  1c .  .  .  Xc    Xc .  .        .         .  ." },
	[IWCM_STATE_TSA] = { IWCM_ROLE_ACTIVE, { CONNECTED, END },
		".  .  .  .  .  1  Zd 1     .  .  .  .  1  .  Wd Zd Zd    Zd .  .        .         .  ." },
	[IWCM_STATE_FIN_WAIT1] = { IWCM_ROLE_ACTIVE, { CONNECTED, CM_IN_DISCONNECT, END },
		".  .  .  .  .  1  Zd 1     .  .  .  .  1  2  Cd Zd Zd    Zd .  .        .         .  ." },
	[IWCM_STATE_FIN_WAIT2] = { IWCM_ROLE_ACTIVE,
		{ CONNECTED, CM_IN_DISCONNECT, CM_IN_FIN_ACKED, END },
		".  .  .  .  .  2  Zd 2     .  .  .  .  2  .  .  Zd Zd    Zd .  .        .         .  ." },
	[IWCM_STATE_CLOSE_WAIT] = { IWCM_ROLE_ACTIVE, { CONNECTED, CM_IN_PEER_FIN, END },
		".  .  .  .  .  K  Z  K     .  .  .  .  K  .  .  Z  Z     K  .  .        .         .  ." },
	[IWCM_STATE_LAST_ACK] = { IWCM_ROLE_ACTIVE,
		{ CONNECTED, CM_IN_PEER_FIN, CM_IN_DISCONNECT, END },
		".  .  .  .  .  K  Z  K     .  .  .  .  K  .  .  Z  Z     Z  .  .        .         .  ." },
	[IWCM_STATE_CLOSING] = { IWCM_ROLE_ACTIVE,
		{ CONNECTED, CM_IN_DISCONNECT, CM_IN_PEER_FIN, END },
		".  .  .  .  .  C  Z  C     .  .  .  .  C  .  .  Z  Z     Z  .  .        .         .  ." },
	[IWCM_STATE_TIME_WAIT] = { IWCM_ROLE_ACTIVE, { CONNECTED, CM_IN_TCP_CLOSED, END },
		".  .  .  .  .  Z  .  X     .  .  .  .  Z  .  .  .  .     Xt .  .        .         .  ." },
	[IWCM_STATE_LISTENER_DESTROYED] = { IWCM_ROLE_PASSIVE,
		{ REQUESTED, CM_IN_LISTENER_GONE, END },
		".  .  Xc X  .  .  .  X     .  .  .  .  .  .  .  .  .     Xc .  .        .         .  ." },
};
/* clang-format on */

static void reach(enum iwcm_state state)
{
	cm_init_listener(&listener, &cm, 1);
	feed(&listener, CM_IN_LISTEN, false);
	if (rows[state].role == IWCM_ROLE_PASSIVE)
		cm_init_child(&node, &listener);
	else if (rows[state].role == IWCM_ROLE_ACTIVE)
		cm_init_active(&node, &cm);
	else
		cm_init_listener(&node, &cm, 1);
	for (const enum cm_input_kind *input = rows[state].way; *input != END; input++)
		ck_assert_int_eq(feed(&node, *input, state == IWCM_STATE_MPAREJ_RCVD), 0);
	ck_assert_str_eq(iwcm_state_name(node.state), iwcm_state_name(state));
	events = 0;
	released = false;
}

/* Returns the cell that describes what happened. */
static const char *try_input(enum iwcm_state state, enum cm_input_kind input)
{
	static char cell[3];

	reach(state);
	if (feed(&node, input, false) != 0) {
		ck_assert(node.state == state && events == 0 && !released);
		return ".";
	}
	ck_assert_uint_le(events, 1);
	ck_assert_int_eq(released, node.state == IWCM_STATE_CLOSED);
	cell[0] = state_letters[node.state];
	cell[1] = (char)(events ? event_letters[last.event] : '\0');
	return cell;
}

START_TEST(a_state_meets_every_input)
{
	char *cells = strdupa(rows[_i].cells);

	for (enum cm_input_kind input = 0; input < CM_INPUT_COUNT; input++) {
		const char *const expected = strtok_r(cells, " ", &cells);
		const char *const actual = try_input(_i, input);

		ck_assert_msg(strcmp(actual, expected) == 0, "%s, input %d: %s, not %s",
		              iwcm_state_name(_i), input, actual, expected);
	}
	ck_assert_str_eq(cells, "");
}

START_TEST(a_closed_node_refuses_every_input)
{
	for (enum cm_input_kind input = 0; input < CM_INPUT_COUNT; input++) {
		reach(IWCM_STATE_TIME_WAIT);
		feed(&node, CM_IN_TIMEOUT, false);
		ck_assert_int_eq(feed(&node, input, false), -EINVAL);
	}
}

START_TEST(a_stranger_gets_the_reject_before_the_fin)
{
	reach(IWCM_STATE_MPAREQ_RCVD);
	feed(&node, CM_IN_REJECT, false);
	ck_assert_uint_eq(last.todo, CM_DO_SEND);
	feed(&node, _i ? CM_IN_PEER_FIN : CM_IN_TIMEOUT, false);
	ck_assert_uint_eq(last.todo, CM_DO_SEND_FIN);
	feed(&node, CM_IN_TIMEOUT, false);
	ck_assert_int_eq(node.state, IWCM_STATE_CLOSED);
}

START_TEST(every_wait_has_a_deadline)
{
	reach(_i);
	ck_assert_int_eq(node.deadline_ns == NEVER, _i == IWCM_STATE_INITED ||
	                                                    _i == IWCM_STATE_LISTENING ||
	                                                    _i == IWCM_STATE_TSA);
}

START_TEST(by_hand_a_peer_that_was_reached_has_a_program_s_time_to_answer)
{
	const struct iwcm_abi_params params = { .flags = IWCM_CONN_BY_HAND, .timeout_ms = 1 };
	const uint64_t connected_ns = NS_PER_S;

	reach(IWCM_STATE_INITED);
	cm_dispatch(&node, &(struct cm_input){ .kind = CM_IN_CONNECT, .params = &params }, 0);
	ck_assert_uint_eq(node.deadline_ns, settings.reply_ms * NS_PER_MS);
	cm_dispatch(&node, &(struct cm_input){ .kind = CM_IN_TCP_CONNECTED }, connected_ns);
	ck_assert_uint_eq(node.deadline_ns, connected_ns + settings.answer_ms * NS_PER_MS);
}

START_TEST(a_refused_connect_is_retried_for_a_while)
{
	const struct cm_input refused = { .kind = CM_IN_TCP_ERROR, .error = ECONNREFUSED };

	reach(IWCM_STATE_SYN_SENT);
	cm_dispatch(&node, &refused, 0);
	ck_assert(node.state == IWCM_STATE_INITED && node.deadline_ns != NEVER && events == 0);
	feed(&node, CM_IN_TIMEOUT, false);
	ck_assert_uint_eq(last.todo, CM_DO_CONNECT);
	cm_dispatch(&node, &refused, NS_PER_S);
	ck_assert_int_eq(last.event, IWCM_EVENT_REJECTED);
	ck_assert_int_eq(node.cause.reason, IWCM_REASON_NO_LISTENER);
}

START_TEST(partners_share_a_tuple_and_a_namespace)
{
	const struct cm_tuple tuple = { .netns = 1, .source_port = 2 };
	struct cm_node child;

	reach(IWCM_STATE_SYN_SENT);
	cm_partner_dialled(&node, &tuple);
	cm_init_child(&child, &listener);
	cm_partner_find(&child, &(struct cm_tuple){ .netns = 9, .source_port = 2 });
	ck_assert_ptr_null(child.partner);
	cm_partner_find(&child, &tuple);
	ck_assert(child.partner == &node && node.partner == &child);
	feed(&node, CM_IN_DESTROY, false);
	ck_assert(!child.partner && !cm.dialling);
}

/* The first child is of an earlier connection from the same port, which was still in the queue. */
START_TEST(a_second_try_leaves_the_partner_of_the_first)
{
	const struct cm_tuple tuple = { .source_port = 2 };
	struct cm_node children[2];

	reach(IWCM_STATE_SYN_SENT);
	cm_partner_dialled(&node, &tuple);
	cm_init_child(&children[0], &listener);
	cm_partner_find(&children[0], &tuple);
	cm_dispatch(&node, &(struct cm_input){ .kind = CM_IN_TCP_ERROR, .error = ECONNREFUSED }, 0);
	feed(&node, CM_IN_TIMEOUT, false);
	cm_partner_dialled(&node, &tuple);
	ck_assert(!cm_is_loopback(&node));
	cm_init_child(&children[1], &listener);
	cm_partner_find(&children[1], &tuple);
	ck_assert_ptr_eq(node.partner, &children[1]);
	feed(&node, CM_IN_DESTROY, false);
	ck_assert(released && !children[0].partner && !children[1].partner);
}

START_TEST(a_tuple_belongs_to_the_node_that_dialled_it_last)
{
	const struct cm_tuple tuple = { .source_port = 2 };
	struct cm_node earlier;

	reach(IWCM_STATE_SYN_SENT);
	cm_init_active(&earlier, &cm);
	cm_partner_dialled(&earlier, &tuple);
	cm_partner_dialled(&node, &tuple);
	ck_assert_ptr_eq(cm_partner_dialler(&cm, &tuple), &node);
	feed(&node, CM_IN_DESTROY, false);
	ck_assert_ptr_null(cm_partner_dialler(&cm, &tuple));
}

void add_tests(TCase *tests)
{
	add_table_test(tests, a_state_meets_every_input, rows);
	tcase_add_loop_test(tests, a_stranger_gets_the_reject_before_the_fin, false, true + 1);
	tcase_add_test(tests, a_closed_node_refuses_every_input);
	add_table_test(tests, every_wait_has_a_deadline, rows);
	tcase_add_test(tests, by_hand_a_peer_that_was_reached_has_a_program_s_time_to_answer);
	tcase_add_test(tests, a_refused_connect_is_retried_for_a_while);
	tcase_add_test(tests, partners_share_a_tuple_and_a_namespace);
	tcase_add_test(tests, a_second_try_leaves_the_partner_of_the_first);
	tcase_add_test(tests, a_tuple_belongs_to_the_node_that_dialled_it_last);
}
