/* SPDX-License-Identifier: BSD-2-Clause */
/* Every object has every key; null stands for what does not apply. */
#include <assert.h>
#include <err.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/addr.h"
#include "common/cause.h"
#include "common/escape.h"
#include "common/util.h"
#include "core/names.h"
#include "iwcmctl/json.h"
#include "iwcmctl/output.h"

static json_t *optional_address(const union iwcm_addr *address)
{
	return addr_len(address) ? json_string(addr_format(address).text) : json_null();
}

static json_t *agreement_object(const struct iwcm_agreement *agreement)
{
	if (agreement->revision == 0)
		return json_null();
	return json_pack("{si sb sb sb ss si si}", "revision", agreement->revision, "crc",
	                 agreement->crc, "send_markers", agreement->send_markers, "receive_markers",
	                 agreement->receive_markers, "rtr", rtr_name(agreement->rtr), "ird",
	                 agreement->ird, "ord", agreement->ord);
}

static json_t *id_object(const struct iwcm_id_info *id)
{
	const struct iwcm_cause *const cause = &id->cause;
	char comm[ESCAPED_SIZE(IWCM_COMM_LEN)];
	char interface[ESCAPED_SIZE(IWCM_INTERFACE_LEN)];

	escape(interface, id->interface, strnlen(id->interface, sizeof(id->interface)));
	escape(comm, id->comm, strnlen(id->comm, sizeof(id->comm)));
	/* clang-format off */
	return json_pack("{sI ss ss? so so so sI sI ss so so ss sI ss? so si ss? sb so ss ss? sI ss? sb ss ss? so sb sb sb}",
		"id", (json_int_t)id->number,
		"state", iwcm_state_name(id->state),
		"role", role_name(id),
		"local", optional_address(&id->local),
		"remote", optional_address(&id->remote),
		"partner", optional_number(id->partner),
		"pid", (json_int_t)id->pid,
		"uid", (json_int_t)id->uid,
		"comm", comm,
		"qp_num", optional_number(id->qp_num),
		"peer_qp_num", optional_number(id->peer_qp_num),
		"qp_type", qp_type_name(id),
		"age_ms", (json_int_t)(id->age_ns / NS_PER_MS),
		"transport", transport_name(id),
		"mpa", agreement_object(&id->agreement),
		"status", cause->status,
		"reason", cause->reason ? iwcm_reason_name(cause->reason) : NULL,
		"reason_from_partner", cause->from_partner,
		"terminate", cause_has_terminate(cause) ? json_integer(cause->terminate) : json_null(),
		"port_space", id->service == IWCM_SERVICE_LOOKUP ? "UDP" : "TCP",
		"interface", *interface ? interface : NULL,
		"path_migrations", (json_int_t)id->path_migrations,
		"fault", id->fault ? fault_name(id->fault) : NULL,
		"tls", id->tls,
		"service", service_name(id),
		"portmap", id->portmap ? portmap_name(id->portmap) : NULL,
		"named_port", optional_number(id->named_port),
		"multipath", id->multipath,
		"failed", id->failed,
		"injected", cause_is_injected(cause));
	/* clang-format on */
}

static json_t *hex_string(const uint8_t *data, size_t len)
{
	char hex[2 * IWCM_MAX_PRIVATE_DATA + 1] = "";

	for (size_t i = 0; i < len; i++)
		snprintf(hex + 2 * i, sizeof("ff"), "%02x", data[i]);
	return json_string(hex);
}

static json_t *optional_depth(uint16_t depth)
{
	return depth == IWCM_DEPTH_UNSTATED ? json_null() : json_integer(depth);
}

static json_t *event_object(const char *name, const struct iwcm_event *event)
{
	json_t *const object = json_pack("{ss}", "event", name);

	merge(object, id_object(&event->info));
	merge(object, json_pack("{so so so}", "private_data",
	                        hex_string(event->private_data, event->private_data_len),
	                        "peer_ird", optional_depth(event->peer_ird), "peer_ord",
	                        optional_depth(event->peer_ord)));
	return object;
}

static void print_event(const char *name, const struct iwcm_event *event)
{
	print_line(event_object(name, event));
}

static void print_list(const struct iwcm_id_info *ids, size_t count)
{
	json_t *const array = json_array();

	for (size_t i = 0; i < count; i++)
		append(array, id_object(&ids[i]));
	print_line(array);
}

static json_t *note_object(const struct iwcm_event *event)
{
	if (!event)
		return json_pack("{ss}", "event", "MONITORING");

	const struct iwcm_note *const note = &event->note;
	if (note->kind == IWCM_NOTE_MISSED)
		return json_pack("{ss sI}", "event", note_name(note), "count",
		                 (json_int_t)note->value);

	json_t *const object = event_object(note_name(note), event);
	merge(object, json_pack("{ss so}", "previous_state", iwcm_state_name(note->previous_state),
	                        "path_mtu", optional_number(note->value)));
	return object;
}

static void print_note(const struct iwcm_event *event)
{
	json_t *const object = note_object(event);

	merge(object, json_pack("{ss}", "time", time_now()));
	print_line(object);
}

static json_t *tcp_object(const struct iwcm_tcp_stats *tcp)
{
	if (tcp->mss == 0)
		return json_null();
	return json_pack("{sI sI sI sI sI sI}", "bytes_sent", (json_int_t)tcp->bytes_sent,
	                 "bytes_received", (json_int_t)tcp->bytes_received, "rtt_us",
	                 (json_int_t)tcp->rtt_us, "mss", (json_int_t)tcp->mss, "path_mtu",
	                 (json_int_t)tcp->path_mtu, "retransmits", (json_int_t)tcp->retransmits);
}

static json_t *optional_text(const char *text, size_t room)
{
	char escaped[ESCAPED_SIZE(IWCM_TLS_NAME_LEN)];

	return *text ? json_string(escape(escaped, text, strnlen(text, room))) : json_null();
}

static json_t *tls_fields(const struct iwcm_tls_info *tls)
{
	/* clang-format off */
	return json_pack("{so so so so}",
		"tls_cipher", optional_text(tls->cipher, sizeof(tls->cipher)),
		"tls_peer", optional_text(tls->subject, sizeof(tls->subject)),
		"tls_names", optional_text(tls->names, sizeof(tls->names)),
		"tls_error", optional_text(tls->error, sizeof(tls->error)));
	/* clang-format on */
}

static json_t *paths_array(const struct iwcm_path *paths, size_t count)
{
	json_t *const array = json_array();

	for (const struct iwcm_path *path = paths; path < paths + count; path++)
		append(array,
		       json_pack("{so so ss so}", "local", optional_address(&path->local), "remote",
		                 optional_address(&path->remote), "state",
		                 path_state_name(path->state), "tcp", tcp_object(&path->tcp)));
	return array;
}

static json_t *traffic_object(const struct iwcm_traffic *traffic)
{
	return json_pack("{sI sI sI sI sI}", "bytes_sent", (json_int_t)traffic->bytes_sent,
	                 "bytes_received", (json_int_t)traffic->bytes_received, "dropped",
	                 (json_int_t)traffic->dropped, "requests", (json_int_t)traffic->requests,
	                 "receives", (json_int_t)traffic->receives);
}

static void print_detail(const struct iwcm_id_detail *detail, const struct iwcm_path *paths,
                         size_t path_count)
{
	const struct iwcm_history *const history = &detail->history;
	json_t *const object = id_object(&detail->info);
	json_t *const transitions = json_array();

	for (size_t i = 0; i < MIN(history->count, (uint32_t)IWCM_MAX_TRANSITIONS); i++)
		append(transitions,
		       json_pack("{ss sI}", "state", iwcm_state_name(history->states[i]), "at_us",
		                 (json_int_t)(history->at_ns[i] / NS_PER_US)));
	merge(object, json_pack("{so so so so}", "traffic", traffic_object(&detail->traffic), "tcp",
	                        tcp_object(&detail->tcp), "transitions", transitions, "paths",
	                        paths_array(paths, path_count)));
	merge(object, tls_fields(&detail->tls));
	print_line(object);
}

static json_t *finding_value(enum finding finding)
{
	return finding == FINDING_UNKNOWN ? json_null() : json_boolean(finding == FINDING_YES);
}

static json_t *settings_object(const struct probe *probe)
{
	if (probe->revision == 0)
		return json_null();
	return json_pack("{si sb sb ss}", "revision", probe->revision, "crc", probe->crc, "markers",
	                 false, "rtr", rtr_name(probe->rtr));
}

static void print_probe(const struct probe *probe)
{
	static const char *const keys[TRIAL_COUNT] = {
		[TRIAL_READ_RTR] = "rtr_read",     [TRIAL_WRITE_RTR] = "rtr_write",
		[TRIAL_SEND_RTR] = "rtr_send",     [TRIAL_NO_RTR] = "rtr_none",
		[TRIAL_REVISION_1] = "revision_1", [TRIAL_NO_CRC] = "without_crc",
		[TRIAL_MARKERS] = "sends_markers",
	};
	const struct iwcm_id_info *const info = &probe->first.info;
	json_t *const failures = json_object();
	/* clang-format off */
	json_t *const object = json_pack("{ss so si sb so sb so so so so so}",
		"event", "PROBE",
		"remote", optional_address(&info->remote),
		"connections", probe->connections,
		"mapped", info->portmap == IWCM_PORTMAP_MAPPED,
		"named_port", optional_number(info->named_port),
		"tls", info->tls,
		"revision_2", finding_value(probe->revision_2),
		"wants_markers", probe->revision ? json_boolean(info->agreement.send_markers) : json_null(),
		"peer_ird", optional_depth(probe->first.peer_ird),
		"peer_ord", optional_depth(probe->first.peer_ord),
		"settings", settings_object(probe));
	/* clang-format on */

	for (enum trial_kind kind = 0; kind < TRIAL_COUNT; kind++) {
		const enum iwcm_reason reason = probe->failures[kind].reason;

		merge(object, json_pack("{so}", keys[kind], finding_value(probe->findings[kind])));
		merge(failures,
		      json_pack("{ss?}", keys[kind], reason ? iwcm_reason_name(reason) : NULL));
	}
	merge(object, json_pack("{so}", "reasons", failures));
	print_line(object);
}

static void add_count(json_t *object, const char *name, uint64_t count)
{
	merge(object, json_pack("{sI}", name, (json_int_t)count));
}

static json_t *outcomes_object(const uint64_t counts[IWCM_OUTCOME_COUNT])
{
	json_t *const object = json_object();

	for (enum iwcm_outcome outcome = 0; outcome < IWCM_OUTCOME_COUNT; outcome++)
		add_count(object, outcome_name(outcome), counts[outcome]);
	return object;
}

static void print_stats(const struct iwcm_stats *stats)
{
	json_t *const ids = json_object();
	json_t *const reasons = json_object();
	json_t *const setup = json_array();

	for (enum iwcm_state state = 0; state < IWCM_STATE_CLOSED; state++)
		add_count(ids, iwcm_state_name(state), stats->ids[state]);
	for (enum iwcm_reason reason = IWCM_REASON_LOCAL_CLOSE; reason < REASON_COUNT; reason++)
		add_count(reasons, iwcm_reason_name(reason), stats->reasons[reason]);
	for (size_t i = 0; i < IWCM_SETUP_BUCKETS; i++) {
		const uint64_t limit = stats->setup_limit_ns[i];

		append(setup,
		       json_pack("{so sI}", "up_to_us",
		                 optional_number(limit == UINT64_MAX ? 0 : limit / NS_PER_US),
		                 "count", (json_int_t)stats->setup_count[i]));
	}
	print_line(json_pack(
		"{sI sI sI so so so so so so so so}", "uptime_s",
		(json_int_t)(stats->uptime_ns / NS_PER_S), "links", (json_int_t)stats->links,
		"path_migrations", (json_int_t)stats->path_migrations, "ids", ids, "active",
		outcomes_object(stats->active), "passive", outcomes_object(stats->passive),
		"by_hand", outcomes_object(stats->by_hand), "datagrams",
		outcomes_object(stats->datagrams), "traffic", traffic_object(&stats->traffic),
		"reasons", reasons, "setup_time", setup));
}

static json_t *fault_object(const struct iwcm_fault *fault)
{
	const bool is_completion = fault->kind == IWCM_FAULT_COMPLETION;

	/* clang-format off */
	return json_pack("{sI ss so so so sI so ss? ss? sI so sI so ss? ss?}",
		"number", (json_int_t)fault->number,
		"fault", fault_name(fault->kind),
		"port", optional_number(fault->port),
		"remaining", optional_number(fault->remaining),
		"after_ms", fault_has_time(fault) ? json_integer(fault->after_ms) : json_null(),
		"hits", (json_int_t)fault->hits,
		"private_data", hex_string(fault->private_data, fault->private_data_len),
		"status", is_completion ? status_name(fault->status) : NULL,
		"opcode", fault->opcode ? fault_opcode_name(fault->opcode) : NULL,
		"min_size", (json_int_t)fault->min_size,
		"placed", is_completion ? json_integer(fault->placed) : json_null(),
		"skip", (json_int_t)fault->skip,
		"for_ms", optional_number(fault->for_ms),
		"name", fault->call ? call_name(fault->call) : NULL,
		"errno", fault->error ? strerrorname_np(fault->error) : NULL);
	/* clang-format on */
}

static json_t *faults_array(const struct iwcm_fault *faults, size_t count)
{
	json_t *const array = json_array();

	for (size_t i = 0; i < count; i++)
		append(array, fault_object(&faults[i]));
	return array;
}

static void print_faults(const struct iwcm_fault *faults, size_t count)
{
	print_line(faults_array(faults, count));
}

static void print_status(const struct iwcm_status *status, const struct iwcm_stats *stats,
                         size_t fault_count)
{
	static_assert(IWCM_PATH_LEN <= IWCM_TLS_NAME_LEN, "optional_text() has room for a path");
	/* clang-format off */
	print_line(json_pack("{so sI sI sI so so sI sI sI sI}",
		"version", optional_text(status->version, sizeof(status->version)),
		"pid", (json_int_t)status->pid,
		"uid", (json_int_t)status->uid,
		"uptime_s", (json_int_t)(stats->uptime_ns / NS_PER_S),
		"socket", optional_text(status->socket, sizeof(status->socket)),
		"settings", optional_text(status->settings, sizeof(status->settings)),
		"clients", (json_int_t)stats->links - 1,
		"listening", (json_int_t)stats->ids[IWCM_STATE_LISTENING],
		"connected", (json_int_t)stats->ids[IWCM_STATE_TSA],
		"faults", (json_int_t)fault_count));
	/* clang-format on */
}

static void print_summary(const struct summary *summary)
{
	json_t *const failures = json_array();

	for (size_t i = 0; i < summary->group_count; i++) {
		json_t *const object = id_object(&summary->groups[i].first);

		add_count(object, "count", summary->groups[i].count);
		append(failures, object);
	}
	print_line(json_pack("{ss sI sI sb so so}", "event", "SUMMARY", "established",
	                     (json_int_t)summary->established, "failed",
	                     (json_int_t)summary->failed, "complete", summary->is_complete,
	                     "failures", failures, "unmet_faults",
	                     faults_array(summary->unmet, summary->unmet_count)));
}

static void print_mistakes(const struct error_tally *tally)
{
	json_t *const findings = json_array();

	for (size_t i = 0; i < tally->finding_count; i++) {
		const struct tallied *const finding = &tally->findings[i];

		append(findings, json_pack("{ss ss sI}", "mistake", finding->mistake, "place",
		                           finding->place, "count", (json_int_t)finding->count));
	}
	print_line(json_pack("{ss sI so}", "event", "CHECK", "errors", (json_int_t)tally->errors,
	                     "findings", findings));
}

static void print_variables(const char *const *names, size_t count)
{
	json_t *const object = json_object();

	for (size_t i = 0; i < count; i++) {
		json_t *const member = json_pack("{ss?}", names[i], getenv(names[i]));

		if (!member)
			errx(EXIT_FAILED, "%s is not UTF-8, so JSON cannot hold it", names[i]);
		merge(object, member);
	}
	print_line(object);
}

static void print_verdict(const char *name, enum verdict verdict, const char *why)
{
	print_line(json_pack("{ss ss ss?}", "case", name, "result", verdict_name(verdict), "why",
	                     *why ? why : NULL));
}

const struct output output_json = {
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
