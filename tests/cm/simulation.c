/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * src/cm on two hosts, under clients, strangers and a network that act at random. TEST_STEPS says
 * for how long. Each episode has the next seed, from TEST_SEED on, and depends on nothing else.
 */
#include <errno.h>
#include <iwcm/iwcm.h>
#include <stdio.h>

#include "cm/sim.h"
#include "cm/step.h"

enum {
	EPISODE_STEPS = 10000,
	DEFAULT_STEPS = 2000000,
	EPISODES_TO_REACH_ALL = 500,
	STEPS_PER_S = 5000, /* at the very least */
	QP_NUMBERS = 6,
};

static struct iwcm_abi_params random_params(void)
{
	struct iwcm_abi_params params = { .flags = roll(IWCM_CONN_ALL_FLAGS + 1) };

	params.qp_num = roll(QP_NUMBERS);
	params.timeout_ms = one_in(8) ? roll(30) : 0;
	params.ird = roll(4);
	params.ord = roll(4);
	params.max_ird = roll(8);
	params.private_data_len = one_in(16) ? IWCM_MAX_PRIVATE_DATA - roll(8) : roll(8);
	params.rtr_set = one_in(2) ? IWCM_RTR_ALL : roll(IWCM_RTR_ALL + 1);
	params.revision = one_in(4) ? roll(MPA_REVISION_2 + 1) : 0;
	return params;
}

static struct id *id_of_some_client(enum phase phase)
{
	const uint32_t host = roll(HOSTS);

	return id_new(host, roll(CLIENTS), phase);
}

static void start_listener(void)
{
	struct id *const id = id_of_some_client(PHASE_LISTENING);

	if (!id)
		return;
	id->local.port = roll(PORTS);
	id->has_port = net_set_listening(id->local, true);
	cm_init_listener(&id->node, &world.cms[id->local.host], roll(3));
	if (id->has_port)
		expect(feed(id, (struct cm_input){ .kind = CM_IN_LISTEN }) == 0);
	else
		id_free(id);
}

static void start_connect(void)
{
	struct id *const id = id_of_some_client(PHASE_CONNECTING);
	const struct iwcm_abi_params params = random_params();
	struct iwcm_fault fault = { .kind = one_in(6) ? roll(IWCM_FAULT_RESET + 1) : 0 };

	if (!id)
		return;
	fault.after_ms = roll(200);
	id->local.port = roll(3);
	id->remote.host = one_in(2) ? id->local.host : roll(HOSTS + 1);
	id->remote.port = roll(PORTS);
	id->qp_num = params.qp_num;
	cm_init_active(&id->node, &world.cms[id->local.host]);
	id->node.qp.client = id->client;
	id->node.may_ask_mapper = one_in(2);

	const int refusal = qp_is_taken(id, params.qp_num) ? -EADDRINUSE : 0;
	expect(feed(id, (struct cm_input){ .kind = CM_IN_CONNECT,
	                                   .params = &params,
	                                   .fault = fault.kind ? &fault : NULL }) == refusal);
	if (refusal)
		id_free(id);
}

static void start_by_hand(void)
{
	struct id *const id = id_of_some_client(PHASE_CONNECTING);

	if (!id)
		return;
	id->qp_num = 1 + roll(QP_NUMBERS);
	cm_init_by_hand(&id->node, &world.cms[id->local.host], id->qp_num);
}

/* Only a request can be answered, and only with a QP that is free and data that fits. */
static void answer(struct id *id, bool accept)
{
	const struct iwcm_abi_params params = random_params();
	const struct id before = *id;
	const bool taken = accept && qp_is_taken(id, params.qp_num);

	if (id->phase == PHASE_REQUESTED) {
		id->phase = accept ? PHASE_ACCEPTED : PHASE_OVER;
		id->qp_num = accept ? params.qp_num : 0;
	}

	const int refusal =
		feed(id, (struct cm_input){ .kind = accept ? CM_IN_ACCEPT : CM_IN_REJECT,
	                                    .params = &params });
	if (before.phase != PHASE_REQUESTED)
		expect(refusal == -EINVAL);
	else if (refusal != -EMSGSIZE)
		expect(refusal == (taken ? -EADDRINUSE : 0));
	if (refusal) {
		id->phase = before.phase;
		id->qp_num = before.qp_num;
	}
}

static void disconnect(struct id *id)
{
	static const enum cm_input_kind kinds[] = { CM_IN_DISCONNECT, CM_IN_DISCONNECT,
		                                    CM_IN_FIN_SENT, CM_IN_FIN_SENT, CM_IN_ABORT };
	struct cm_input input = { .kind = kinds[roll(ARRAY_LEN(kinds))] };

	input.reason = one_in(2) ? IWCM_REASON_NONE : roll(IWCM_REASON_TLS_FAILED + 1);
	input.abandoned = input.kind == CM_IN_DISCONNECT && one_in(4);
	feed(id, input);
}

static void destroy(struct id *id, enum iwcm_reason reason)
{
	id->phase = PHASE_OVER;
	if (id->awaits_restore)
		id_free(id);
	else
		expect(feed(id, (struct cm_input){ .kind = CM_IN_DESTROY, .reason = reason }) == 0);
}

/* What a well-behaved owner would do next. */
static void go_on(struct id *id)
{
	if (id->phase == PHASE_REQUESTED)
		answer(id, !one_in(4));
	else if (id->phase == PHASE_AWAITING_RTR)
		expect(feed(id, (struct cm_input){ .kind = CM_IN_COMM_EST }) == 0);
	else if (id->phase == PHASE_CONNECTING && id->node.role == IWCM_ROLE_BY_HAND)
		feed(id,
		     (struct cm_input){ .kind = one_in(8) ? CM_IN_TCP_ERROR : CM_IN_TCP_CONNECTED,
		                        .error = EMFILE });
	else if (id->phase >= PHASE_CONNECTED && one_in(4))
		disconnect(id);
}

static void call_anything(struct id *id)
{
	if (id->phase == PHASE_LISTENING && !one_in(8))
		return;
	if (one_in(3))
		destroy(id, IWCM_REASON_ID_DESTROYED);
	else if (one_in(2))
		disconnect(id);
	else if (one_in(2))
		feed(id, (struct cm_input){ .kind = CM_IN_COMM_EST });
	else if (id->node.role == IWCM_ROLE_PASSIVE)
		answer(id, one_in(2));
}

/* Its owner dissolves its copy of the socket, and connects that to a port where nobody listens. */
static void take_elsewhere(struct side *side)
{
	net_reset(side);
	side->error = ECONNREFUSED;
}

/* An operator can end any id, and whoever has had its socket can do anything with that. */
static void interfere(struct id *id)
{
	if (id->phase == PHASE_LISTENING && !one_in(8))
		return;
	if (one_in(4))
		feed(id, (struct cm_input){ .kind = CM_IN_ABORT });
	else if (one_in(4))
		feed(id,
		     (struct cm_input){ .kind = CM_IN_DISCONNECT, .reason = IWCM_REASON_OPERATOR });
	else if (id->node.state == IWCM_STATE_SYN_SENT)
		take_elsewhere(id->side);
	else if (id->side && (id->node.role == IWCM_ROLE_ACTIVE || cm_has_agreed(&id->node)))
		net_send_fin(id->side);
}

/* Destroying one request may announce the next, in any slot. */
static void kill_client(uint32_t host, uint32_t client)
{
	for (size_t slot = 0; slot < MAX_IDS; slot++) {
		struct id *const id = world.ids[slot];

		if (id && id->local.host == host && id->client == client && has_owner(id)) {
			destroy(id, IWCM_REASON_OWNER_DIED);
			slot = SIZE_MAX;
		}
	}
}

/* A mapper may also never answer, which the connect's own deadline has to cover. */
static void play_mapper(struct id *id)
{
	const enum iwcm_portmap outcome =
		IWCM_PORTMAP_MAPPED + roll(IWCM_PORTMAP_SILENT - IWCM_PORTMAP_MAPPED + 1);

	if (id->node.portmap != IWCM_PORTMAP_ASKED) {
		feed(id, (struct cm_input){ .kind = CM_IN_PEER_SILENT });
		return;
	}
	if (outcome == IWCM_PORTMAP_MAPPED)
		id->remote.port = roll(PORTS);
	expect(feed(id, (struct cm_input){ .kind = CM_IN_MAPPING, .portmap = outcome }) == 0);
}

static void act_on_id(struct id *id)
{
	if (id->awaits_restore)
		restore(id);
	else if (id->node.may_ask_mapper && id->phase == PHASE_CONNECTING && one_in(5))
		play_mapper(id);
	else if (one_in(30))
		interfere(id);
	else if (has_owner(id) && one_in(16))
		call_anything(id);
	else if (has_owner(id) && one_in(4))
		go_on(id);
	else
		serve(id);
}

static void take_step(uint32_t lag)
{
	struct id *const id = world.ids[roll(1 + roll(MAX_IDS))];
	const uint32_t host = roll(HOSTS);

	world.now_ns += (uint64_t)roll(400) * NS_PER_US;
	if (one_in(lag) && fire_next_timer(world.now_ns))
		return;
	if (one_in(2000))
		kill_daemon(host);
	else if (one_in(1000))
		kill_client(host, roll(CLIENTS));
	else if (one_in(40))
		start_listener();
	else if (one_in(40))
		start_connect();
	else if (one_in(200))
		start_by_hand();
	else if (one_in(12))
		net_play_stranger();
	else if (one_in(lag))
		net_move();
	else if (id)
		act_on_id(id);
}

static void make_host(uint32_t host)
{
	struct cm_settings *const settings = &world.settings[host];
	uint32_t *const timeouts[] = { &settings->request_ms, &settings->reply_ms,
		                       &settings->answer_ms, &settings->close_ms,
		                       &settings->timewait_ms };

	settings->revision = one_in(8) ? MPA_REVISION_1 : MPA_REVISION_2;
	settings->crc = one_in(2);
	settings->markers = one_in(4);
	settings->fallback = one_in(2);
	settings->loopback_data = one_in(4) ? CM_LOOPBACK_TCP : CM_LOOPBACK_SHM;
	settings->rtr_set = roll(IWCM_RTR_ALL + 1);
	for (size_t i = 0; i < ARRAY_LEN(timeouts); i++)
		*timeouts[i] = 1 + roll(one_in(4) ? 30 : 300);
	world.cms[host] = (struct cm){ .settings = settings, .host = &sim_host };
}

static void let_all_time_pass(void)
{
	for (int fired = 0; fire_next_timer(NEVER); fired++) {
		expect(fired < 100 * MAX_IDS);
		check_world();
	}
}

/* With no help from any peer, each connect comes to its outcome, and then all is freed. */
static void wind_down(void)
{
	let_all_time_pass();
	for (size_t slot = 0; slot < MAX_IDS; slot++) {
		const struct id *const id = world.ids[slot];

		expect(!id || id->awaits_restore || id->node.role == IWCM_ROLE_BY_HAND ||
		       id->phase == PHASE_LISTENING || id->phase == PHASE_CONNECTED ||
		       (id->phase == PHASE_DISCONNECTED && id->node.restored));
	}
	for (uint32_t client = 0; client < HOSTS * CLIENTS; client++)
		kill_client(client / CLIENTS, client % CLIENTS);
	let_all_time_pass();
	for (size_t slot = 0; slot < MAX_IDS; slot++)
		expect(!world.ids[slot]);
	check_world();
}

static void run_episode(uint32_t seed)
{
	fprintf(stderr, "# TEST_SEED=%u\n", seed); /* for a crash */
	dice_seed(seed);
	world = (struct world){ .seed = seed };
	net_clear();
	for (uint32_t host = 0; host < HOSTS; host++)
		make_host(host);

	const uint32_t lag = 2 + roll(4);
	for (; world.step < EPISODE_STEPS; world.step++) {
		take_step(lag);
		check_world();
	}
	wind_down();
}

static uint64_t from_environment(const char *name, uint64_t otherwise)
{
	const char *const text = getenv(name);
	char *end;

	if (!text)
		return otherwise;

	const uint64_t value = strtoull(text, &end, 10);
	if (end == text || *end) {
		printf("Bail out! %s is not a number\n", name);
		exit(EXIT_FAILURE);
	}
	return value;
}

static uint32_t first_seed;
static uint64_t steps;

START_TEST(no_rule_is_ever_broken)
{
	for (uint32_t i = 0; i < MAX(howmany(steps, EPISODE_STEPS), 1); i++)
		run_episode(first_seed + i);
}

/* Returns how many cells have yet to run, and lists them if out is not NULL. */
static unsigned int count_unreached(FILE *out)
{
	unsigned int count = 0;

	for (int cell = 0; cell < 2 * CM_STATE_COUNT * CM_INPUT_COUNT; cell++) {
		const bool by_hand = cell % 2;
		const enum iwcm_state state = cell / 2 % CM_STATE_COUNT;
		const enum cm_input_kind kind = cell / 2 / CM_STATE_COUNT;
		const bool exists = cm_transition_for(
			by_hand ? IWCM_ROLE_BY_HAND : IWCM_ROLE_ACTIVE, state, kind);

		expect(exists || !reached[by_hand][state][kind]);
		if (!exists || reached[by_hand][state][kind])
			continue;
		count++;
		if (out)
			fprintf(out, "# never reached: %s%s, input %d\n",
			        by_hand ? "by hand, " : "", iwcm_state_name(state), kind);
	}
	return count;
}

START_TEST(every_transition_is_reached)
{
	for (uint32_t seed = 1; seed <= EPISODES_TO_REACH_ALL && count_unreached(NULL) > 0; seed++)
		run_episode(seed);
	ck_assert_uint_eq(count_unreached(stderr), 0);
}

void add_tests(TCase *tests)
{
	first_seed = from_environment("TEST_SEED", 1000);
	steps = from_environment("TEST_STEPS", DEFAULT_STEPS);
	tcase_set_timeout(tests, (double)MAX(steps, DEFAULT_STEPS) / STEPS_PER_S);
	tcase_add_test(tests, no_rule_is_ever_broken);
	tcase_add_test(tests, every_transition_is_reached);
}
