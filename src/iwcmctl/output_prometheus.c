/* SPDX-License-Identifier: BSD-2-Clause */
/* Prometheus's text format. Every label is a name of our own, so none needs escaping. */
#include <inttypes.h>
#include <stdio.h>

#include "common/cause.h"
#include "common/util.h"
#include "iwcmctl/output.h"

static void describe(const char *name, const char *type, const char *help)
{
	printf("# HELP iwcm_%s %s\n# TYPE iwcm_%s %s\n", name, help, name, type);
}

static void print_histogram(const struct iwcm_stats *stats)
{
	uint64_t total = 0;

	describe("setup_seconds", "histogram", "The time from a connect until it is established.");
	for (size_t i = 0; i < IWCM_SETUP_BUCKETS; i++) {
		total += stats->setup_count[i];
		if (stats->setup_limit_ns[i] == UINT64_MAX)
			printf("iwcm_setup_seconds_bucket{le=\"+Inf\"} %" PRIu64 "\n", total);
		else
			printf("iwcm_setup_seconds_bucket{le=\"%g\"} %" PRIu64 "\n",
			       (double)stats->setup_limit_ns[i] / NS_PER_S, total);
	}
	printf("iwcm_setup_seconds_sum %.6f\n", (double)stats->setup_sum_ns / NS_PER_S);
	printf("iwcm_setup_seconds_count %" PRIu64 "\n", total);
}

static void print_outcomes(const char *role, const uint64_t counts[IWCM_OUTCOME_COUNT])
{
	for (enum iwcm_outcome outcome = 0; outcome < IWCM_OUTCOME_COUNT; outcome++)
		printf("iwcm_connections_total{role=\"%s\",outcome=\"%s\"} %" PRIu64 "\n", role,
		       outcome_name(outcome), counts[outcome]);
}

static void print_counter(const char *name, const char *help, uint64_t count)
{
	describe(name, "counter", help);
	printf("iwcm_%s %" PRIu64 "\n", name, count);
}

void output_prometheus(const struct iwcm_stats *stats)
{
	describe("uptime_seconds", "gauge", "The time since the daemon started.");
	printf("iwcm_uptime_seconds %" PRIu64 "\n", stats->uptime_ns / NS_PER_S);
	describe("links", "gauge", "Clients linked to the daemon.");
	printf("iwcm_links %" PRIu64 "\n", stats->links);
	describe("ids", "gauge", "Listeners and ends of connections, by state.");
	for (enum iwcm_state state = 0; state < IWCM_STATE_CLOSED; state++)
		printf("iwcm_ids{state=\"%s\"} %" PRIu64 "\n", iwcm_state_name(state),
		       stats->ids[state]);
	describe("connections_total", "counter", "Attempts to connect, by role and outcome.");
	print_outcomes("active", stats->active);
	print_outcomes("passive", stats->passive);
	print_outcomes("by_hand", stats->by_hand);
	print_outcomes("datagrams", stats->datagrams);
	describe("closed_total", "counter", "Ends of connections that have closed, by reason.");
	for (enum iwcm_reason reason = IWCM_REASON_LOCAL_CLOSE; reason < REASON_COUNT; reason++)
		printf("iwcm_closed_total{reason=\"%s\"} %" PRIu64 "\n", iwcm_reason_name(reason),
		       stats->reasons[reason]);
	print_counter("path_migrations_total", "PATH_MIG notifications.", stats->path_migrations);
	print_counter("sent_bytes_total", "Sent by devices.", stats->traffic.bytes_sent);
	print_counter("received_bytes_total", "Received by devices.",
	              stats->traffic.bytes_received);
	print_counter("requests_total", "Requests of send queues that have succeeded.",
	              stats->traffic.requests);
	print_counter("receives_total", "Receives that have succeeded.", stats->traffic.receives);
	print_counter("dropped_total", "Messages of UC and UD QPs that were dropped.",
	              stats->traffic.dropped);
	print_histogram(stats);
}
