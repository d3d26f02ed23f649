/* SPDX-License-Identifier: BSD-2-Clause */
/* How iwcmctl objects prints one program's answer. */
#ifndef IWCMCTL_OBJECTS_H
#define IWCMCTL_OBJECTS_H

#include <jansson.h>

#include "iwcmctl/devices.h"

struct wait_words {
	const char *name;
	const char *text; /* to follow "waits for" */
};

struct wait_words wait_words(enum object_wait wait);
const char *qp_type_of(const struct object_qp *qp);

/* The status of one that has completed, and else "posted" or "under_way". */
const char *request_state(const struct object_request *request);

/* The name of a flag of enum ibv_access_flags, by its bit's number; NULL past the last. */
const char *access_flag_name(unsigned int bit);

void objects_print_text(const struct answer *answer);
json_t *objects_as_json(const struct answer *answer);

#endif
