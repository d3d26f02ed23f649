/* SPDX-License-Identifier: BSD-2-Clause */
/* Every object has every key; null stands for what does not apply. */
#include <err.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "common/addr.h"
#include "common/cause.h"
#include "common/escape.h"
#include "common/util.h"
#include "iwcmctl/output.h"

static json_t *optional_number(uint64_t number)
{
	return number ? json_integer((json_int_t)number) : json_null();
}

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
	static const char *const roles[] = { [IWCM_ROLE_LISTENER] = "listener",
		                             [IWCM_ROLE_ACTIVE] = "active",
		                             [IWCM_ROLE_PASSIVE] = "passive" };
	const struct iwcm_cause *const cause = &id->cause;
	char comm[ESCAPED_SIZE(IWCM_COMM_LEN)];

	escape(comm, id->comm, strnlen(id->comm, sizeof(id->comm)));
	/* clang-format off */
	return json_pack("{sI ss ss? so so so sI sI ss so ss sI so si ss? sb so}",
		"id", (json_int_t)id->number,
		"state", iwcm_state_name(id->state),
		"role", id->role < ARRAY_LEN(roles) ? roles[id->role] : NULL,
		"local", optional_address(&id->local),
		"remote", optional_address(&id->remote),
		"partner", optional_number(id->partner),
		"pid", (json_int_t)id->pid,
		"uid", (json_int_t)id->uid,
		"comm", comm,
		"qp_num", optional_number(id->qp_num),
		"qp_type", "RC",
		"age_ms", (json_int_t)(id->age_ns / NS_PER_MS),
		"mpa", agreement_object(&id->agreement),
		"status", cause->status,
		"reason", cause->reason ? iwcm_reason_name(cause->reason) : NULL,
		"reason_from_partner", cause->from_partner,
		"terminate", cause_has_terminate(cause) ? json_integer(cause->terminate) : json_null());
	/* clang-format on */
}

static void print_line(json_t *value)
{
	if (!value || json_dumpf(value, stdout, JSON_COMPACT) != 0)
		errx(EXIT_FAILED, "cannot write the output");
	putchar('\n');
	fflush(stdout);
	json_decref(value);
}

static void print_event(const char *name, const struct iwcm_event *event)
{
	char hex[2 * IWCM_MAX_PRIVATE_DATA + 1] = "";
	json_t *const object = json_pack("{ss}", "event", name);

	for (size_t i = 0; i < event->private_data_len; i++)
		snprintf(hex + 2 * i, sizeof("ff"), "%02x", event->private_data[i]);
	if (json_object_update_new(object, id_object(&event->info)) != 0 ||
	    json_object_set_new(object, "private_data", json_string(hex)) != 0)
		errx(EXIT_FAILED, "out of memory");
	print_line(object);
}

static void print_list(const struct iwcm_id_info *ids, size_t count)
{
	json_t *const array = json_array();

	for (size_t i = 0; i < count; i++) {
		if (json_array_append_new(array, id_object(&ids[i])) != 0)
			errx(EXIT_FAILED, "out of memory");
	}
	print_line(array);
}

const struct output output_json = { .event = print_event, .list = print_list };
