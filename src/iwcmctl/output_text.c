/* SPDX-License-Identifier: BSD-2-Clause */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/addr.h"
#include "common/cause.h"
#include "common/escape.h"
#include "common/util.h"
#include "core/names.h"
#include "iwcmctl/output.h"

static void print_agreement(const struct iwcm_agreement *agreement)
{
	printf("MPA revision %u, CRC %s, RTR %s, IRD %u, ORD %u%s%s", agreement->revision,
	       agreement->crc ? "on" : "off", rtr_name(agreement->rtr), agreement->ird,
	       agreement->ord, agreement->send_markers ? ", markers out" : "",
	       agreement->receive_markers ? ", markers in" : "");
}

static void print_ends(const struct iwcm_id_info *info)
{
	if (info->role == IWCM_ROLE_BY_HAND) {
		printf("QP %u -- QP %u", info->qp_num, info->peer_qp_num);
		return;
	}
	fputs(addr_format(&info->local).text, stdout);
	if (info->role != IWCM_ROLE_LISTENER &&
	    (info->role != IWCM_ROLE_IDLE || addr_len(&info->remote)))
		printf(" %s %s", info->role == IWCM_ROLE_PASSIVE ? "<-" : "->",
		       addr_format(&info->remote).text);
	if (info->peer_qp_num != 0 && info->qp_num != 0)
		printf(", QP %u -- QP %u", info->qp_num, info->peer_qp_num);
}

static void print_private_data(const char *lead, const uint8_t *data, size_t len)
{
	char escaped[ESCAPED_SIZE(IWCM_MAX_PRIVATE_DATA)];

	if (len > 0)
		printf("%sprivate data \"%s\"", lead, escape(escaped, data, len));
}

static void print_portmap(const char *lead, const struct iwcm_id_info *info)
{
	if (info->portmap == IWCM_PORTMAP_MAPPED)
		printf("%sthe port mapper has port %u mapped to %u", lead, info->named_port,
		       addr_port(&info->remote));
	else if (portmap_text(info->portmap))
		printf("%s%s", lead, portmap_text(info->portmap));
}

/* What came of a lookup is part of how a connect turned out. The reason may have said it. */
static bool tells_of_portmap(const struct iwcm_event *event, enum iwcm_event_type type)
{
	if (type == IWCM_EVENT_ESTABLISHED)
		return event->info.portmap == IWCM_PORTMAP_MAPPED;
	return type >= IWCM_EVENT_REJECTED && type <= IWCM_EVENT_CONNECT_ERROR &&
	       event->info.role == IWCM_ROLE_ACTIVE &&
	       event->reason != IWCM_REASON_PORTMAP_REJECTED;
}

static void end_line(void)
{
	putchar('\n');
	fflush(stdout);
}

/* All that follows the addresses. */
static void print_account(const struct iwcm_event *event, enum iwcm_event_type type)
{
	const struct iwcm_id_info *const info = &event->info;

	if (type == IWCM_EVENT_ESTABLISHED && info->role != IWCM_ROLE_BY_HAND) {
		fputs(": ", stdout);
		print_agreement(&info->agreement);
		fputs(info->tls ? ", over TLS" : "", stdout);
	} else if (event->reason != IWCM_REASON_NONE && type != IWCM_EVENT_TIMEWAIT_EXIT) {
		printf(": %s", cause_format(&info->cause).text);
	}
	if (tells_of_portmap(event, type))
		print_portmap("; ", info);
	if (info->fault != IWCM_FAULT_NONE)
		printf("; under the fault \"%s\"", fault_name(info->fault));
	if (!is_by_hand(info))
		print_private_data("; ", event->private_data, event->private_data_len);
	end_line();
}

static void print_event(const char *name, const struct iwcm_event *event)
{
	printf("%-15s id %" PRIu64 " [%s] ", name, event->info.number,
	       iwcm_state_name(event->info.state));
	print_ends(&event->info);
	print_account(event, event->type);
}

static void print_lookup(const struct iwcm_id_info *info)
{
	if (info->role == IWCM_ROLE_LISTENER)
		printf(": answered the port mapper request of %s", addr_format(&info->remote).text);
	else
		print_portmap(": ", info);
	end_line();
}

static void print_note(const struct iwcm_event *event)
{
	printf("%s %-15s ", time_now(), event ? note_name(&event->note) : "MONITORING");
	if (!event || event->note.kind == IWCM_NOTE_MISSED) {
		if (event)
			printf("%u lines were lost, because we read too slowly", event->note.value);
		end_line();
		return;
	}
	printf("id %" PRIu64 " [%s > %s] ", event->info.number,
	       iwcm_state_name(event->note.previous_state), iwcm_state_name(event->info.state));
	print_ends(&event->info);
	if (event->note.kind == IWCM_NOTE_PATH_MIG)
		printf(": the path MTU is %u", event->note.value);
	if (event->note.kind == IWCM_NOTE_PORTMAP)
		print_lookup(&event->info);
	else
		print_account(event, event->note.raised);
}

static void print_optional(uint64_t number, int width)
{
	if (number == 0)
		printf("%-*s ", width, "-");
	else
		printf("%-*" PRIu64 " ", width, number);
}

static void print_list(const struct iwcm_id_info *ids, size_t count)
{
	enum {
		QP_WIDTH = 8, /* for 24 bits */
		NUMBER_WIDTH = 7
	};
	size_t state_width = strlen("STATE");
	size_t address_width = strlen("REMOTE");
	char comm[ESCAPED_SIZE(IWCM_COMM_LEN)];

	for (const struct iwcm_id_info *id = ids; id < ids + count; id++) {
		state_width = MAX(state_width, strlen(iwcm_state_name(id->state)));
		address_width = MAX(address_width, strlen(addr_format(&id->local).text));
		address_width = MAX(address_width, strlen(addr_format(&id->remote).text));
	}
	printf("ID      %-*s %-*s %-*s PARTNER QP       PID     COMMAND\n", (int)state_width,
	       "STATE", (int)address_width, "LOCAL", (int)address_width, "REMOTE");
	for (const struct iwcm_id_info *id = ids; id < ids + count; id++) {
		print_optional(id->number, NUMBER_WIDTH);
		printf("%-*s %-*s %-*s ", (int)state_width, iwcm_state_name(id->state),
		       (int)address_width, addr_format(&id->local).text, (int)address_width,
		       addr_format(&id->remote).text);
		print_optional(id->partner, NUMBER_WIDTH);
		print_optional(id->qp_num, QP_WIDTH);
		print_optional(id->pid, NUMBER_WIDTH);
		fputs(escape(comm, id->comm, strnlen(id->comm, sizeof(id->comm))), stdout);
		if (id->peer_qp_num != 0)
			printf(" (%s with QP %u)", qp_type_name(id), id->peer_qp_num);
		if (id->state == IWCM_STATE_CLOSED && id->cause.reason != IWCM_REASON_NONE)
			printf(": %s", cause_format(&id->cause).text);
		putchar('\n');
	}
}

static double as_ms(uint64_t ns)
{
	return (double)ns / NS_PER_MS;
}

static void print_history(const struct iwcm_history *history)
{
	puts("states");
	if (history->dropped > 0)
		printf("  (%u earlier ones are left out)\n", history->dropped);
	for (size_t i = 0; i < MIN(history->count, (uint32_t)IWCM_MAX_TRANSITIONS); i++)
		printf("  %12.3f ms  %s\n", as_ms(history->at_ns[i]),
		       iwcm_state_name(history->states[i]));
}

static void print_tls_line(const char *label, const char *text, size_t room)
{
	char escaped[ESCAPED_SIZE(IWCM_TLS_NAME_LEN)];

	if (*text)
		printf("%-10s %s\n", label, escape(escaped, text, strnlen(text, room)));
}

static void print_tls(const struct iwcm_tls_info *tls)
{
	print_tls_line("TLS", tls->cipher, sizeof(tls->cipher));
	print_tls_line("TLS peer", tls->subject, sizeof(tls->subject));
	print_tls_line("TLS names", tls->names, sizeof(tls->names));
	print_tls_line("TLS error", tls->error, sizeof(tls->error));
}

static void print_paths(const struct iwcm_path *paths, size_t count)
{
	for (const struct iwcm_path *path = paths; path < paths + count; path++)
		printf("path       %s -- %s, %s, sent %" PRIu64 ", received %" PRIu64
		       ", RTT %u us\n",
		       addr_format(&path->local).text, addr_format(&path->remote).text,
		       path_state_name(path->state), path->tcp.bytes_sent, path->tcp.bytes_received,
		       path->tcp.rtt_us);
}

static void print_traffic(const struct iwcm_traffic *traffic)
{
	if (traffic->bytes_sent > 0 || traffic->bytes_received > 0)
		printf("traffic    sent %" PRIu64 " bytes, received %" PRIu64 "; %" PRIu64
		       " requests and %" PRIu64 " receives have succeeded\n",
		       traffic->bytes_sent, traffic->bytes_received, traffic->requests,
		       traffic->receives);
}

static void print_detail(const struct iwcm_id_detail *detail, const struct iwcm_path *paths,
                         size_t path_count)
{
	const struct iwcm_id_info *const id = &detail->info;
	const struct iwcm_tcp_stats *const tcp = &detail->tcp;
	char text[ESCAPED_SIZE(IWCM_COMM_LEN)];

	printf("id         %" PRIu64 ", %s, %s\naddress    ", id->number, role_name(id),
	       iwcm_state_name(id->state));
	print_ends(id);
	if (*id->interface)
		printf(" on %s",
		       escape(text, id->interface, strnlen(id->interface, sizeof(id->interface))));
	printf("\nowner      %s, pid %u, uid %u\n",
	       escape(text, id->comm, strnlen(id->comm, sizeof(id->comm))), id->pid, id->uid);
	printf("age        %.3f ms\n", as_ms(id->age_ns));
	if (id->qp_num)
		printf("QP         %u, %s\n", id->qp_num, qp_type_name(id));
	if (id->service != IWCM_SERVICE_IWARP)
		printf("service    %s\n", service_name(id));
	if (id->partner)
		printf("partner    %" PRIu64 "\n", id->partner);
	if (id->portmap) {
		print_portmap("portmap    ", id);
		putchar('\n');
	}
	if (id->agreement.revision) {
		fputs("agreed     ", stdout);
		print_agreement(&id->agreement);
		putchar('\n');
	}
	print_tls(&detail->tls);
	if (transport_name(id))
		printf("transport  %s%s\n", transport_name(id), id->multipath ? ", multipath" : "");
	print_traffic(&detail->traffic);
	if (tcp->mss)
		printf("TCP        sent %" PRIu64 ", received %" PRIu64
		       ", RTT %u us, MSS %u, path MTU %u, retransmits %u\n",
		       tcp->bytes_sent, tcp->bytes_received, tcp->rtt_us, tcp->mss, tcp->path_mtu,
		       tcp->retransmits);
	print_paths(paths, path_count);
	if (id->path_migrations)
		printf("PATH_MIG   %u\n", id->path_migrations);
	if (id->fault)
		printf("fault      %s\n", fault_name(id->fault));
	if (id->cause.reason)
		printf("reason     %s\n", cause_format(&id->cause).text);
	print_history(&detail->history);
}

static void print_finding(const char *label, enum finding finding, const struct iwcm_cause *why)
{
	static const char *const words[] = {
		[FINDING_UNKNOWN] = "unknown", [FINDING_YES] = "yes", [FINDING_NO] = "no"
	};

	printf("%-18s %s", label, words[finding]);
	if (why && why->reason != IWCM_REASON_NONE)
		printf(": %s", cause_format(why).text);
	putchar('\n');
}

static void print_depth(const char *label, uint16_t depth)
{
	if (depth == IWCM_DEPTH_UNSTATED)
		printf("%-18s not stated\n", label);
	else
		printf("%-18s %u\n", label, depth);
}

static void print_advice(const struct probe *probe)
{
	if (probe->revision == 0) {
		puts("\nNo connection was made. If its program wants private data, give that.");
		return;
	}
	if (probe->findings[TRIAL_MARKERS] == FINDING_UNKNOWN)
		puts("\nThe peer stopped answering before the probe was done.");
	printf("\nSettings for iwcmd.conf that suit it:\n[mpa]\nrevision = %u\ncrc = %s\n"
	       "markers = no\nrtr = %s\n",
	       probe->revision, probe->crc ? "yes" : "no", rtr_name(probe->rtr));
}

static void print_probe(const struct probe *probe)
{
	static const char *const labels[TRIAL_COUNT] = {
		[TRIAL_READ_RTR] = "Read RTR",         [TRIAL_WRITE_RTR] = "Write RTR",
		[TRIAL_SEND_RTR] = "Send RTR",         [TRIAL_NO_RTR] = "without an RTR",
		[TRIAL_REVISION_1] = "MPA revision 1", [TRIAL_NO_CRC] = "without CRC",
		[TRIAL_MARKERS] = "sends markers",
	};
	const struct iwcm_id_info *const info = &probe->first.info;
	const bool is_mapped = info->portmap == IWCM_PORTMAP_MAPPED;

	printf("%-18s %s, in %u connections%s\n%-18s %s", "peer", addr_format(&info->remote).text,
	       probe->connections, info->tls ? " over TLS" : "", "mapped",
	       is_mapped ? "yes" : "no");
	print_portmap(": ", info);
	putchar('\n');
	print_finding("MPA revision 2", probe->revision_2, NULL);
	for (enum trial_kind kind = 0; kind < TRIAL_COUNT; kind++)
		print_finding(labels[kind], probe->findings[kind], &probe->failures[kind]);
	if (probe->revision != 0) {
		print_finding("wants markers",
		              info->agreement.send_markers ? FINDING_YES : FINDING_NO, NULL);
		print_depth("its IRD", probe->first.peer_ird);
		print_depth("its ORD", probe->first.peer_ord);
	}
	print_advice(probe);
}

static void print_count(const char *name, uint64_t count)
{
	if (count > 0)
		printf("  %-22s %10" PRIu64 "\n", name, count);
}

static void print_outcomes(const uint64_t left[IWCM_OUTCOME_COUNT],
                           const uint64_t right[IWCM_OUTCOME_COUNT], bool with_zeros)
{
	for (enum iwcm_outcome outcome = 0; outcome < IWCM_OUTCOME_COUNT; outcome++) {
		if (with_zeros || left[outcome] > 0 || right[outcome] > 0)
			printf("  %-22s %10" PRIu64 " %10" PRIu64 "\n", outcome_name(outcome),
			       left[outcome], right[outcome]);
	}
}

static void print_stats(const struct iwcm_stats *stats)
{
	char limit[sizeof("up to 1.23457e+123 ms")];

	printf("up %" PRIu64 " s, %" PRIu64 " links, %" PRIu64 " path migrations\n\nids now\n",
	       stats->uptime_ns / NS_PER_S, stats->links, stats->path_migrations);
	for (enum iwcm_state state = 0; state < IWCM_STATE_CLOSED; state++)
		print_count(iwcm_state_name(state), stats->ids[state]);
	printf("\n%-24s %10s %10s\n", "outcomes", "active", "passive");
	print_outcomes(stats->active, stats->passive, true);
	printf("\n%-24s %10s %10s\n", "outcomes by hand", "RC and UC", "UD");
	print_outcomes(stats->by_hand, stats->datagrams, false);
	puts("\ntraffic");
	print_count("bytes sent", stats->traffic.bytes_sent);
	print_count("bytes received", stats->traffic.bytes_received);
	print_count("requests", stats->traffic.requests);
	print_count("receives", stats->traffic.receives);
	print_count("messages dropped", stats->traffic.dropped);
	puts("\nclosed, by reason");
	for (unsigned int reason = 0; reason < IWCM_REASON_SLOTS; reason++)
		print_count(iwcm_reason_name(reason), stats->reasons[reason]);
	puts("\nset-up time");
	for (size_t i = 0; i < IWCM_SETUP_BUCKETS; i++) {
		snprintf(limit, sizeof(limit), "up to %g ms", as_ms(stats->setup_limit_ns[i]));
		print_count(stats->setup_limit_ns[i] == UINT64_MAX ? "longer" : limit,
		            stats->setup_count[i]);
	}
}

static void print_effect(const struct iwcm_fault *fault)
{
	fputs(fault_name(fault->kind), stdout);
	if (fault->status)
		printf(" with %s", status_name(fault->status));
	if (fault->placed == UINT32_MAX)
		fputs(" after all is placed", stdout);
	else if (fault->placed)
		printf(" after %u bytes are placed", fault->placed);
	if (fault->call)
		printf(" of %s fails with %s", call_name(fault->call),
		       strerrorname_np(fault->error) ? strerrorname_np(fault->error)
		                                     : "an unknown errno");
	if (fault_has_time(fault))
		printf(" %s %g s", fault->kind == IWCM_FAULT_SLOW ? "by" : "after",
		       (double)fault->after_ms / MS_PER_S);
	if (fault->for_ms)
		printf(" for %g s", (double)fault->for_ms / MS_PER_S);
}

static void print_scope(const struct iwcm_fault *fault)
{
	static const char *const victims[] = { [IWCM_FAULT_COMPLETION] = "request",
		                               [IWCM_FAULT_SLOW] = "request",
		                               [IWCM_FAULT_STALL] = "connection",
		                               [IWCM_FAULT_CALL] = "call",
		                               [IWCM_FAULT_PORT_DOWN] = "program" };

	if (fault->remaining)
		printf(", for the next %u", fault->remaining);
	else
		printf(", for every %s",
		       fault_is_for_devices(fault) ? NAME_IN(victims, fault->kind) : "connect");
	if (fault->port)
		printf(" %s port %u", fault_is_for_devices(fault) ? "on" : "to", fault->port);
	else if (!fault_is_for_devices(fault))
		fputs(" to any port", stdout);
	if (fault->opcode)
		printf(", opcode %s", fault_opcode_name(fault->opcode));
	if (fault->min_size)
		printf(", from %u bytes on", fault->min_size);
	if (fault->skip)
		printf(", past the first %u", fault->skip);
}

static void print_faults(const struct iwcm_fault *faults, size_t count)
{
	for (const struct iwcm_fault *fault = faults; fault < faults + count; fault++) {
		printf("fault %" PRIu64 ": ", fault->number);
		print_effect(fault);
		print_scope(fault);
		printf("; %" PRIu64 " so far", fault->hits);
		print_private_data("; ", fault->private_data, fault->private_data_len);
		putchar('\n');
	}
}

static void print_status(const struct iwcm_status *status, const struct iwcm_stats *stats,
                         size_t fault_count)
{
	char text[ESCAPED_SIZE(IWCM_PATH_LEN)];

	printf("daemon     iwcmd %s, pid %u, uid %u, up %" PRIu64 " s\n",
	       escape(text, status->version, strnlen(status->version, sizeof(status->version))),
	       status->pid, status->uid, stats->uptime_ns / NS_PER_S);
	printf("socket     %s\n",
	       escape(text, status->socket, strnlen(status->socket, sizeof(status->socket))));
	escape(text, status->settings, strnlen(status->settings, sizeof(status->settings)));
	printf("settings   %s\n", *text ? text : "no file");
	printf("clients    %" PRIu64 " besides this one\nlistening  %" PRIu64
	       "\nconnected  %" PRIu64 "\nfaults     %zu of yours\n",
	       stats->links - 1, stats->ids[IWCM_STATE_LISTENING], stats->ids[IWCM_STATE_TSA],
	       fault_count);
}

static void print_failure_group(const struct failure_group *group)
{
	const struct iwcm_id_info *const id = &group->first;
	char comm[ESCAPED_SIZE(IWCM_COMM_LEN)];

	printf("iwcm:   %zu x %s %s %s: %s\n", group->count,
	       escape(comm, id->comm, strnlen(id->comm, sizeof(id->comm))),
	       id->role == IWCM_ROLE_ACTIVE ? "to" : "at", addr_format(listeners_address(id)).text,
	       cause_format(&id->cause).text);
}

static void print_summary(const struct summary *summary)
{
	const size_t most_groups = 10;

	printf("iwcm: ends of connections: %" PRIu64 " established, %zu failed",
	       summary->established, summary->failed);
	if (!summary->is_complete)
		printf(" among the last %d", IWCM_CLOSED_IDS_KEPT);
	putchar('\n');
	for (size_t i = 0; i < MIN(summary->group_count, most_groups); i++)
		print_failure_group(&summary->groups[i]);
	if (summary->group_count > most_groups)
		printf("iwcm:   and %zu more kinds, which --json lists\n",
		       summary->group_count - most_groups);
	for (size_t i = 0; i < summary->unmet_count; i++) {
		fputs("iwcm: nothing has met ", stdout);
		print_faults(&summary->unmet[i], 1);
	}
	fflush(stdout);
}

static void print_mistakes(const struct error_tally *tally)
{
	printf("iwcm: --check has found %zu error%s", tally->errors, tally->errors == 1 ? "" : "s");
	end_line();
	for (size_t i = 0; i < tally->finding_count; i++) {
		const struct tallied *const finding = &tally->findings[i];

		printf("iwcm:   %zu x %s at %s", finding->count, finding->mistake, finding->place);
		end_line();
	}
}

static void print_variables(const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const char *value = getenv(names[i]);

		if (!value)
			continue;
		printf("export %s='", names[i]);
		for (; *value; value++) {
			if (*value == '\'')
				fputs("'\\'", stdout);
			putchar(*value);
		}
		puts("'");
	}
}

static void print_verdict(const char *name, enum verdict verdict, const char *why)
{
	printf("%-8s%s%s%s", verdict_name(verdict), name, *why ? ": " : "", why);
	end_line();
}

const struct output output_text = {
	.event = print_event,
	.list = print_list,
	.note = print_note,
	.detail = print_detail,
	.probe = print_probe,
	.stats = print_stats,
	.status = print_status,
	.summary = print_summary,
	.mistakes = print_mistakes,
	.variables = print_variables,
	.faults = print_faults,
	.verdict = print_verdict,
};
