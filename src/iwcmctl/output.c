/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/output.h"

#include <stdio.h>
#include <time.h>

#include "common/introduction.h"
#include "common/util.h"

const char *rtr_name(enum iwcm_rtr rtr)
{
	static const char *const names[] = { [IWCM_RTR_NONE] = "none",
		                             [IWCM_RTR_SEND] = "send",
		                             [IWCM_RTR_WRITE] = "write",
		                             [IWCM_RTR_READ] = "read" };

	return NAME_IN(names, rtr);
}

const char *transport_name(const struct iwcm_id_info *id)
{
	if (id->agreement.role == IWCM_ROLE_LISTENER)
		return NULL; /* nothing is agreed yet */
	if (id->agreement.memory != IWCM_MEMORY_NONE)
		return "shm";
	return id->role == IWCM_ROLE_BY_HAND ? "unix" : "tcp";
}

const union iwcm_addr *listeners_address(const struct iwcm_id_info *id)
{
	return id->role == IWCM_ROLE_ACTIVE ? &id->remote : &id->local;
}

bool is_by_hand(const struct iwcm_id_info *id)
{
	return id->role == IWCM_ROLE_BY_HAND ||
	       (id->role != IWCM_ROLE_LISTENER && service_is_by_hand(id->service));
}

const char *qp_type_name(const struct iwcm_id_info *id)
{
	if (id->service == IWCM_SERVICE_UD || id->service == IWCM_SERVICE_LOOKUP)
		return "UD";
	return id->service == IWCM_SERVICE_UC ? "UC" : "RC";
}

const char *service_name(const struct iwcm_id_info *id)
{
	static const char *const names[] = { [IWCM_SERVICE_IWARP] = "iwarp",
		                             [IWCM_SERVICE_ROCE] = "roce",
		                             [IWCM_SERVICE_LOOKUP] = "lookup",
		                             [IWCM_SERVICE_QP_PORT] = "qp_port" };

	return is_by_hand(id) ? "by_hand" : NAME_IN(names, id->service);
}

const char *role_name(const struct iwcm_id_info *id)
{
	static const char *const names[] = { [IWCM_ROLE_LISTENER] = "listener",
		                             [IWCM_ROLE_ACTIVE] = "active",
		                             [IWCM_ROLE_PASSIVE] = "passive",
		                             [IWCM_ROLE_BY_HAND] = "by_hand",
		                             [IWCM_ROLE_IDLE] = "idle" };

	return NAME_IN(names, is_by_hand(id) ? IWCM_ROLE_BY_HAND : id->role);
}

const char *outcome_name(enum iwcm_outcome outcome)
{
	static const char *const names[] = {
		[IWCM_OUTCOME_ESTABLISHED] = "established", [IWCM_OUTCOME_REJECTED] = "rejected",
		[IWCM_OUTCOME_REFUSED] = "refused",         [IWCM_OUTCOME_TIMED_OUT] = "timed_out",
		[IWCM_OUTCOME_FAILED] = "failed",
	};

	return NAME_IN(names, outcome);
}

const char *portmap_name(enum iwcm_portmap portmap)
{
	static const char *const names[] = {
		[IWCM_PORTMAP_ASKED] = "asked",
		[IWCM_PORTMAP_MAPPED] = "mapped",
		[IWCM_PORTMAP_UNMAPPED] = "unmapped",
		[IWCM_PORTMAP_REJECTED] = "rejected",
		[IWCM_PORTMAP_ABSENT] = "absent",
		[IWCM_PORTMAP_SILENT] = "silent",
		[IWCM_PORTMAP_ANSWERING] = "answering",
		[IWCM_PORTMAP_LEFT_TO_OTHERS] = "left_to_others",
	};

	return NAME_IN(names, portmap);
}

const char *path_state_name(enum iwcm_path_state state)
{
	static const char *const names[] = { [IWCM_PATH_WORKING] = "working",
		                             [IWCM_PATH_FAILING] = "failing",
		                             [IWCM_PATH_LOST] = "lost" };

	return NAME_IN(names, state);
}

const char *verdict_name(enum verdict verdict)
{
	static const char *const names[] = { [VERDICT_PASSED] = "passed",
		                             [VERDICT_FAILED] = "failed",
		                             [VERDICT_SKIPPED] = "skipped" };

	return NAME_IN(names, verdict);
}

const char *note_name(const struct iwcm_note *note)
{
	static const char *const names[] = { [IWCM_NOTE_STEP] = "STATE",
		                             [IWCM_NOTE_PATH_MIG] = "PATH_MIG",
		                             [IWCM_NOTE_MISSED] = "MISSED",
		                             [IWCM_NOTE_PORTMAP] = "PORTMAP" };

	return note->raised != IWCM_EVENT_NONE ? iwcm_event_name(note->raised)
	                                       : NAME_IN(names, note->kind);
}

bool fault_has_time(const struct iwcm_fault *fault)
{
	return fault->kind == IWCM_FAULT_DELAY || fault->kind == IWCM_FAULT_RESET ||
	       fault->kind == IWCM_FAULT_SLOW || fault->kind == IWCM_FAULT_STALL ||
	       fault->kind == IWCM_FAULT_PORT_DOWN;
}

const char *time_now(void)
{
	static char text[sizeof("2000-01-01T00:00:00.000000Z")];
	struct timespec now;
	struct tm parts;

	clock_gettime(CLOCK_REALTIME, &now);

	const size_t len = strftime(text, sizeof(text), "%FT%T", gmtime_r(&now.tv_sec, &parts));
	snprintf(text + len, sizeof(text) - len, ".%06uZ",
	         (unsigned int)((uint64_t)now.tv_nsec / NS_PER_US));
	return text;
}
