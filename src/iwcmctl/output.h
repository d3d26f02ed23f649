/* SPDX-License-Identifier: BSD-2-Clause */
/* Events and ids, as text or as JSON. What comes from a peer or a process's name is escaped. */
#ifndef IWCMCTL_OUTPUT_H
#define IWCMCTL_OUTPUT_H

#include "iwcmctl/fault_words.h"
#include "iwcmctl/probe.h"
#include "iwcmctl/summary.h"
#include "iwcmctl/tally.h"

enum verdict {
	VERDICT_PASSED,
	VERDICT_FAILED,
	VERDICT_SKIPPED,
	VERDICT_COUNT,
};

struct output {
	/* One line, flushed. name is the event's, or LISTENING. */
	void (*event)(const char *name, const struct iwcm_event *event);
	void (*list)(const struct iwcm_id_info *ids, size_t count);
	/* One line, flushed. With NULL, the line that says that monitoring has begun. */
	void (*note)(const struct iwcm_event *event);
	void (*detail)(const struct iwcm_id_detail *detail, const struct iwcm_path *paths,
	               size_t path_count);
	void (*probe)(const struct probe *probe);
	void (*stats)(const struct iwcm_stats *stats);
	void (*status)(const struct iwcm_status *status, const struct iwcm_stats *stats,
	               size_t fault_count);
	void (*summary)(const struct summary *summary);
	void (*mistakes)(const struct error_tally *tally);
	/* Those of these that are set in our environment. */
	void (*variables)(const char *const *names, size_t count);
	void (*faults)(const struct iwcm_fault *faults, size_t count);
	/* One line, flushed. why may be empty. */
	void (*verdict)(const char *name, enum verdict verdict, const char *why);
};

extern const struct output output_text;
extern const struct output output_json;

static inline const struct output *output_for(const struct options *options)
{
	return options->json ? &output_json : &output_text;
}

void output_prometheus(const struct iwcm_stats *stats);

/* output.c: the words that the formats share. */
const char *rtr_name(enum iwcm_rtr rtr);
const char *transport_name(const struct iwcm_id_info *id);
const char *role_name(const struct iwcm_id_info *id);
const char *service_name(const struct iwcm_id_info *id);
const char *qp_type_name(const struct iwcm_id_info *id);
const char *outcome_name(enum iwcm_outcome outcome);
const char *portmap_name(enum iwcm_portmap portmap);
const char *path_state_name(enum iwcm_path_state state);
const char *verdict_name(enum verdict verdict);

/* The owner's event if there was one; else STATE, PATH_MIG, PORTMAP or MISSED. */
const char *note_name(const struct iwcm_note *note);

/* The end that has listened. The other has a port that says little. */
const union iwcm_addr *listeners_address(const struct iwcm_id_info *id);

bool is_by_hand(const struct iwcm_id_info *id);
bool fault_has_time(const struct iwcm_fault *fault);

/* The time of day, in ISO 8601 to the microsecond. It lasts until the next call. */
const char *time_now(void);

#endif
