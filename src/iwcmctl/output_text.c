/* SPDX-License-Identifier: BSD-2-Clause */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/addr.h"
#include "common/cause.h"
#include "common/escape.h"
#include "common/util.h"
#include "iwcmctl/output.h"

static void print_agreement(const struct iwcm_agreement *agreement)
{
	printf(": MPA revision %u, CRC %s, RTR %s, IRD %u, ORD %u%s%s", agreement->revision,
	       agreement->crc ? "on" : "off", rtr_name(agreement->rtr), agreement->ird,
	       agreement->ord, agreement->send_markers ? ", markers out" : "",
	       agreement->receive_markers ? ", markers in" : "");
}

static void print_event(const char *name, const struct iwcm_event *event)
{
	const struct iwcm_id_info *const info = &event->info;
	char data[ESCAPED_SIZE(IWCM_MAX_PRIVATE_DATA)];

	printf("%-15s id %" PRIu64 " [%s] %s", name, info->number, iwcm_state_name(info->state),
	       addr_format(&info->local).text);
	if (info->role != IWCM_ROLE_LISTENER)
		printf(" %s %s", info->role == IWCM_ROLE_ACTIVE ? "->" : "<-",
		       addr_format(&info->remote).text);
	if (event->type == IWCM_EVENT_ESTABLISHED)
		print_agreement(&info->agreement);
	else if (event->reason != IWCM_REASON_NONE && event->type != IWCM_EVENT_TIMEWAIT_EXIT)
		printf(": %s", cause_format(&info->cause).text);
	if (event->private_data_len > 0)
		printf("; private data \"%s\"",
		       escape(data, event->private_data, event->private_data_len));
	putchar('\n');
	fflush(stdout);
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
	printf("ID      %-*s %-*s %-*s PARTNER QP      PID     COMMAND\n", (int)state_width,
	       "STATE", (int)address_width, "LOCAL", (int)address_width, "REMOTE");
	for (const struct iwcm_id_info *id = ids; id < ids + count; id++) {
		print_optional(id->number, NUMBER_WIDTH);
		printf("%-*s %-*s %-*s ", (int)state_width, iwcm_state_name(id->state),
		       (int)address_width, addr_format(&id->local).text, (int)address_width,
		       addr_format(&id->remote).text);
		print_optional(id->partner, NUMBER_WIDTH);
		print_optional(id->qp_num, NUMBER_WIDTH);
		print_optional(id->pid, NUMBER_WIDTH);
		puts(escape(comm, id->comm, strnlen(id->comm, sizeof(id->comm))));
	}
}

const struct output output_text = { .event = print_event, .list = print_list };
