/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/probe.h"

#include <iwcm/mpa.h>

#include "common/cause.h"
#include "iwcmctl/peers.h"

static const enum iwcm_rtr rtr_of_trial[TRIAL_COUNT] = { [TRIAL_READ_RTR] = IWCM_RTR_READ,
	                                                 [TRIAL_WRITE_RTR] = IWCM_RTR_WRITE,
	                                                 [TRIAL_SEND_RTR] = IWCM_RTR_SEND };

/* The later trials change one thing in what has worked. Until then that is what cards like. */
static struct iwcm_conn_param offer_for(enum trial_kind kind, const struct probe *probe,
                                        const struct options *options)
{
	const bool varies_what_works = kind > TRIAL_REVISION_1 && probe->revision != 0;
	const bool crc = kind == TRIAL_MARKERS ? probe->crc : kind != TRIAL_NO_CRC;
	struct iwcm_conn_param offer = peers_conn_param(options);

	/* Refusing a Reply would close before the RTR, which panics Linux 6.12's siw. */
	offer.flags = IWCM_CONN_EXACT_RTR | IWCM_CONN_ANY_RTR |
	              (crc ? IWCM_CONN_CRC : IWCM_CONN_NO_CRC) |
	              (kind == TRIAL_MARKERS ? IWCM_CONN_MARKERS : IWCM_CONN_NO_MARKERS);
	offer.ird = offer.ord = offer.max_ird; /* so that the Reply shows the peer's own limits */
	offer.revision = kind == TRIAL_REVISION_1 ? MPA_REVISION_1 : MPA_REVISION_2;
	offer.rtr_set = (uint8_t)rtr_of_trial[kind];
	if (varies_what_works) {
		offer.revision = probe->revision;
		offer.rtr_set = (uint8_t)probe->rtr;
	}
	/* A server may need a moment to listen again. */
	if (kind > 0)
		offer.flags |= IWCM_CONN_RETRY_REFUSED;
	return offer;
}

/* A peer may agree, and then send a Terminate for the RTR. A reset is only its way to close. */
static bool has_worked(const struct iwcm_event *first, const struct iwcm_event *last)
{
	return first->type == IWCM_EVENT_ESTABLISHED && !reason_is_terminate(last->reason);
}

static bool is_as_offered(enum trial_kind kind, const struct iwcm_conn_param *offer,
                          const struct iwcm_agreement *agreed)
{
	return agreed->revision == offer->revision && agreed->rtr == offer->rtr_set &&
	       (kind != TRIAL_NO_CRC || !agreed->crc);
}

static void note_success(struct probe *probe, enum trial_kind kind, const struct iwcm_event *first)
{
	if (first->info.agreement.revision == MPA_REVISION_2)
		probe->revision_2 = FINDING_YES;
	if (probe->revision != 0)
		return;
	probe->first = *first;
	probe->revision = first->info.agreement.revision;
	probe->rtr = first->info.agreement.rtr;
	probe->crc = kind != TRIAL_NO_CRC;
}

static bool is_absent(const struct iwcm_event *event)
{
	return found_nobody(event) || event->reason == IWCM_REASON_TCP_TIMEOUT ||
	       event->reason == IWCM_REASON_LINK_DOWN || event->reason == IWCM_REASON_DAEMON_LOST;
}

static bool is_tls_failure(enum iwcm_reason reason)
{
	return (reason >= IWCM_REASON_TLS_NOT_ALLOWED && reason <= IWCM_REASON_TLS_FAILED) ||
	       (reason >= IWCM_REASON_TLS_REVOKED && reason <= IWCM_REASON_TLS_BAD_CRL);
}

/* Returns whether it is worth going on. */
static bool run_trial(struct peers *peers, const union iwcm_addr *address, enum trial_kind kind,
                      struct probe *probe)
{
	const struct iwcm_conn_param offer = offer_for(kind, probe, peers->options);
	struct iwcm_event first;
	struct iwcm_event last;

	peers_run_connection(peers, address, &offer, &first, &last);
	if (probe->connections++ == 0)
		probe->first = first;
	if (is_absent(&first))
		return false;
	if (has_worked(&first, &last))
		note_success(probe, kind, &first);
	else
		probe->failures[kind] = last.info.cause;
	probe->findings[kind] =
		has_worked(&first, &last) && is_as_offered(kind, &offer, &first.info.agreement)
			? FINDING_YES
			: FINDING_NO;
	/* Silence, another protocol or a failure of TLS would be the same each time. */
	return !reason_is_not_mpa(first.reason) && !is_tls_failure(first.reason) &&
	       first.reason != IWCM_REASON_REPLY_TIMEOUT;
}

/* A failure only tells of what was offered if another offer has worked. */
static void conclude(struct probe *probe)
{
	if (probe->revision == 0) {
		for (enum trial_kind kind = 0; kind < TRIAL_COUNT; kind++)
			probe->findings[kind] = FINDING_UNKNOWN;
	} else if (probe->revision_2 == FINDING_UNKNOWN) {
		probe->revision_2 = probe->findings[TRIAL_NO_RTR];
	}
}

bool probe_run(struct iwcm_channel *channel, const struct options *options,
               const union iwcm_addr *address, struct probe *probe)
{
	struct peers peers = { .channel = channel, .options = options, .is_quiet = true };

	*probe = (struct probe){ .crc = true };
	for (enum trial_kind kind = 0; kind < TRIAL_COUNT; kind++) {
		if (!run_trial(&peers, address, kind, probe))
			break;
	}
	conclude(probe);
	return probe->connections > 1 || probe->revision != 0;
}
