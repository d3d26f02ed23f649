/* SPDX-License-Identifier: BSD-2-Clause */
/* Events and ids, as text or as JSON. What comes from a peer or a process's name is escaped. */
#ifndef IWCMCTL_OUTPUT_H
#define IWCMCTL_OUTPUT_H

#include "iwcmctl/iwcmctl.h"

struct output {
	/* One line, flushed. name is the event's, or LISTENING. */
	void (*event)(const char *name, const struct iwcm_event *event);
	void (*list)(const struct iwcm_id_info *ids, size_t count);
};

extern const struct output output_text;
extern const struct output output_json;

static inline const struct output *output_for(const struct options *options)
{
	return options->json ? &output_json : &output_text;
}

static inline const char *rtr_name(enum iwcm_rtr rtr)
{
	switch (rtr) {
	case IWCM_RTR_SEND:
		return "send";
	case IWCM_RTR_WRITE:
		return "write";
	case IWCM_RTR_READ:
		return "read";
	default:
		return "none";
	}
}

#endif
