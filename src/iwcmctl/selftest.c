/* SPDX-License-Identifier: BSD-2-Clause */
/* iwcmctl selftest: every way for a connection to end, between two channels of our own. */
#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/cause.h"
#include "common/clock.h"
#include "iwcmctl/output.h"

enum {
	PATIENCE_MS = 5000,
	SHORT_TIMEOUT_MS = 100,
	LONGEST_TIMEWAIT_MS = 2000, /* we do not wait for a longer one to end */
	POLL_MS = 10,
	ENHANCED_LEN = 4,
	NAME_LEN = 80,
};

struct end {
	struct iwcm_channel *channel;
	iwcm_id id;
	struct iwcm_event event; /* its latest */
};

struct trial {
	struct end initiator;
	struct end responder;
	iwcm_id listener;
	union iwcm_addr address;
	uint8_t revision;
	uint32_t pid; /* as the daemon sees us */
	enum verdict verdict;
	char why[2 * CAUSE_TEXT_LEN];
};

/* Every step returns whether the trial goes on. */

__attribute__((format(printf, 3, 4))) static bool give_up(struct trial *trial, enum verdict verdict,
                                                          const char *format, ...)
{
	va_list arguments;

	trial->verdict = verdict;
	va_start(arguments, format);
	vsnprintf(trial->why, sizeof(trial->why), format, arguments);
	va_end(arguments);
	return false;
}

static bool called(struct trial *trial, const char *what, int result)
{
	return result == 0 || give_up(trial, VERDICT_FAILED, "%s: %s", what, strerror(errno));
}

static bool expect(struct trial *trial, struct end *end, enum iwcm_event_type type,
                   enum iwcm_reason reason)
{
	const char *const who = end == &trial->initiator ? "initiator" : "responder";
	struct iwcm_event *const event = &end->event;

	if (iwcm_get_event(end->channel, event, PATIENCE_MS) != 0)
		return give_up(trial, VERDICT_FAILED, "the %s got no %s", who,
		               iwcm_event_name(type));
	if (event->fd >= 0)
		close(event->fd);
	if (event->type != type || event->reason != reason)
		return give_up(trial, VERDICT_FAILED, "the %s expected %s (%s), and got %s: %s%s",
		               who, iwcm_event_name(type), iwcm_reason_name(reason),
		               iwcm_event_name(event->type), cause_format(&event->info.cause).text,
		               event->info.fault ? "; it met a fault that you had added" : "");
	end->id = event->id;
	return true;
}

static bool dial(struct trial *trial, uint32_t timeout_ms)
{
	const struct iwcm_conn_param param = { .revision = trial->revision,
		                               .timeout_ms = timeout_ms };
	struct end *const end = &trial->initiator;

	return called(trial, "create", iwcm_create_id(end->channel, &end->id, NULL)) &&
	       called(trial, "connect",
	              iwcm_connect(end->channel, end->id, &trial->address.sa, &param));
}

static bool start_listening(struct trial *trial)
{
	struct iwcm_channel *const channel = trial->responder.channel;
	struct iwcm_id_info info;

	if (!called(trial, "listen", iwcm_listen(channel, trial->listener, 0)) ||
	    !called(trial, "query", iwcm_query_id(channel, trial->listener, &info)))
		return false;
	trial->pid = info.pid;
	return true;
}

/* If the initiator gets an event first, its connect has failed, so report that. */
static bool get_request(struct trial *trial)
{
	struct pollfd fds[] = { { iwcm_fd(trial->responder.channel), POLLIN, 0 },
		                { iwcm_fd(trial->initiator.channel), POLLIN, 0 } };

	if (!start_listening(trial) || !dial(trial, 0))
		return false;
	poll(fds, ARRAY_LEN(fds), PATIENCE_MS);
	return expect(trial,
	              fds[1].revents && !fds[0].revents ? &trial->initiator : &trial->responder,
	              IWCM_EVENT_CONNECT_REQUEST, IWCM_REASON_NONE);
}

static bool try_accept(struct trial *trial)
{
	struct end *const responder = &trial->responder;
	const struct iwcm_id_info *const info = &trial->initiator.event.info;

	if (!get_request(trial) ||
	    !called(trial, "accept", iwcm_accept(responder->channel, responder->id, NULL)) ||
	    !expect(trial, responder, IWCM_EVENT_ESTABLISHED, IWCM_REASON_NONE) ||
	    !expect(trial, &trial->initiator, IWCM_EVENT_ESTABLISHED, IWCM_REASON_NONE))
		return false;
	return (info->agreement.revision == trial->revision &&
	        info->partner == responder->event.info.number) ||
	       give_up(trial, VERDICT_FAILED, "the revision or the partner is wrong");
}

static bool try_reject(struct trial *trial, size_t len)
{
	const struct iwcm_event *const event = &trial->initiator.event;
	uint8_t data[IWCM_MAX_PRIVATE_DATA];

	for (size_t i = 0; i < len; i++)
		data[i] = (uint8_t)~i;
	if (!get_request(trial) ||
	    !called(trial, "reject",
	            iwcm_reject(trial->responder.channel, trial->responder.id, data, len)) ||
	    !expect(trial, &trial->initiator, IWCM_EVENT_REJECTED, IWCM_REASON_REJECTED))
		return false;
	return (event->private_data_len == len && memcmp(event->private_data, data, len) == 0) ||
	       give_up(trial, VERDICT_FAILED, "the private data changed on the way");
}

static bool try_reject_empty(struct trial *trial)
{
	return try_reject(trial, 0);
}

static bool try_reject_byte(struct trial *trial)
{
	return try_reject(trial, 1);
}

static bool try_reject_most(struct trial *trial)
{
	return try_reject(trial, IWCM_MAX_PRIVATE_DATA - (trial->revision == 1 ? 0 : ENHANCED_LEN));
}

static bool try_no_listener(struct trial *trial)
{
	return dial(trial, 0) &&
	       expect(trial, &trial->initiator, IWCM_EVENT_REJECTED, IWCM_REASON_NO_LISTENER);
}

static bool try_listener_destroyed(struct trial *trial)
{
	return get_request(trial) &&
	       called(trial, "destroy",
	              iwcm_destroy_id(trial->responder.channel, trial->listener)) &&
	       expect(trial, &trial->initiator, IWCM_EVENT_REJECTED,
	              IWCM_REASON_LISTENER_DESTROYED);
}

static bool try_timeout(struct trial *trial)
{
	return start_listening(trial) && dial(trial, SHORT_TIMEOUT_MS) &&
	       expect(trial, &trial->initiator, IWCM_EVENT_UNREACHABLE, IWCM_REASON_REPLY_TIMEOUT);
}

static bool try_close(struct trial *trial, struct end *first, struct end *second)
{
	return try_accept(trial) &&
	       called(trial, "disconnect", iwcm_disconnect(first->channel, first->id)) &&
	       expect(trial, second, IWCM_EVENT_DISCONNECTED, IWCM_REASON_PEER_CLOSED) &&
	       called(trial, "disconnect", iwcm_disconnect(second->channel, second->id)) &&
	       expect(trial, first, IWCM_EVENT_DISCONNECTED, IWCM_REASON_LOCAL_CLOSE);
}

static bool try_initiator_closes(struct trial *trial)
{
	return try_close(trial, &trial->initiator, &trial->responder);
}

static bool try_responder_closes(struct trial *trial)
{
	return try_close(trial, &trial->responder, &trial->initiator);
}

static bool try_timewait(struct trial *trial)
{
	if (!try_initiator_closes(trial))
		return false;
	if (trial->initiator.event.info.agreement.timewait_ms > LONGEST_TIMEWAIT_MS)
		return give_up(trial, VERDICT_SKIPPED, "timeouts.timewait is too long to wait for");
	return expect(trial, &trial->initiator, IWCM_EVENT_TIMEWAIT_EXIT,
	              IWCM_REASON_LOCAL_CLOSE) &&
	       expect(trial, &trial->responder, IWCM_EVENT_TIMEWAIT_EXIT, IWCM_REASON_PEER_CLOSED);
}

static const struct test_case {
	const char *name;
	bool (*run)(struct trial *trial);
} cases[] = {
	{ "accept", try_accept },
	{ "reject with no private data", try_reject_empty },
	{ "reject with 1 byte", try_reject_byte },
	{ "reject with the most bytes", try_reject_most },
	{ "no listener", try_no_listener },
	{ "listener destroyed", try_listener_destroyed },
	{ "time-out", try_timeout },
	{ "the initiator closes", try_initiator_closes },
	{ "the responder closes", try_responder_closes },
	{ "timewait", try_timewait },
};

static bool bind_loopback(struct trial *trial, sa_family_t family)
{
	struct iwcm_channel *const channel = trial->responder.channel;

	trial->address.sa.sa_family = family;
	if (family == AF_INET)
		trial->address.in.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	else
		trial->address.in6.sin6_addr = in6addr_loopback;
	if (!called(trial, "create", iwcm_create_id(channel, &trial->listener, NULL)))
		return false;

	const int result = iwcm_bind(channel, trial->listener, &trial->address.sa, &trial->address);
	if (result != 0 && family == AF_INET6 && (errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL))
		return give_up(trial, VERDICT_SKIPPED, "IPv6 is off");
	return called(trial, "bind", result);
}

struct tally {
	const struct options *options;
	unsigned int counts[VERDICT_COUNT];
	uint32_t pid;
};

static void report(struct tally *tally, const char *name, const struct trial *trial)
{
	tally->counts[trial->verdict]++;
	output_for(tally->options)->verdict(name, trial->verdict, trial->why);
}

static void run_case(struct tally *tally, const struct test_case *test, sa_family_t family,
                     uint8_t revision)
{
	struct trial trial = { .initiator.channel = open_channel(tally->options, true),
		               .responder.channel = open_channel(tally->options, true),
		               .revision = revision };
	char name[NAME_LEN];

	if (bind_loopback(&trial, family))
		test->run(&trial);
	iwcm_close(trial.initiator.channel);
	iwcm_close(trial.responder.channel);
	tally->pid = MAX(tally->pid, trial.pid);
	snprintf(name, sizeof(name), "%s, revision %u: %s", family == AF_INET ? "IPv4" : "IPv6",
	         revision, test->name);
	report(tally, name, &trial);
}

static void check_nothing_left(struct tally *tally)
{
	struct iwcm_channel *const channel = open_channel(tally->options, false);
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	struct trial trial = { 0 };
	size_t left;

	do {
		free(fetch_ids(channel, &(struct options){ .pid = tally->pid }, &left));
	} while (left > 0 && clock_now_ns() < deadline && poll(NULL, 0, POLL_MS) <= 0);
	if (left > 0)
		give_up(&trial, VERDICT_FAILED, "%zu are left", left);
	iwcm_close(channel);
	report(tally, "no id is left", &trial);
}

enum exit_status command_selftest(const struct options *options)
{
	static const sa_family_t families[] = { AF_INET, AF_INET6 };
	struct tally tally = { .options = options };

	for (size_t family = 0; family < ARRAY_LEN(families); family++) {
		for (uint8_t revision = 1; revision <= 2; revision++) {
			for (size_t i = 0; i < ARRAY_LEN(cases); i++)
				run_case(&tally, &cases[i], families[family], revision);
		}
	}
	check_nothing_left(&tally);
	if (!options->json)
		printf("%u passed, %u failed, %u skipped\n", tally.counts[VERDICT_PASSED],
		       tally.counts[VERDICT_FAILED], tally.counts[VERDICT_SKIPPED]);
	return tally.counts[VERDICT_FAILED] == 0 ? EXIT_OK : EXIT_FAILED;
}
