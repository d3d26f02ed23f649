/* SPDX-License-Identifier: BSD-2-Clause */
/* iwcmctl connect */
#include <err.h>

#include "common/cause.h"
#include "common/util.h"
#include "iwcmctl/output.h"
#include "iwcmctl/parse.h"
#include "iwcmctl/peers.h"

static enum exit_status status_of(const struct iwcm_event *last)
{
	if (last->reason == IWCM_REASON_DAEMON_LOST)
		return EXIT_NO_DAEMON;
	if (last->type == IWCM_EVENT_DISCONNECTED)
		return last->status == 0 ? EXIT_OK : EXIT_FAILED;
	if (last->reason == IWCM_REASON_REJECTED)
		return EXIT_REJECTED;
	if (reason_is_nobody_there(last->reason) || last->type == IWCM_EVENT_UNREACHABLE)
		return EXIT_UNREACHABLE;
	return EXIT_FAILED;
}

static enum exit_status connect_to(const struct options *options, const union iwcm_addr *addresses,
                                   size_t count)
{
	const struct iwcm_conn_param param = peers_conn_param(options);
	struct peers peers = { .channel = open_channel(options, true),
		               .options = options,
		               .hold_ns = options->hold_ms * NS_PER_MS };
	struct iwcm_event first;
	struct iwcm_event last;
	size_t tried = 0;

	do {
		peers.has_more_addresses = tried + 1 < count;
		peers_run_connection(&peers, &addresses[tried++], &param, &first, &last);
	} while (peers.has_more_addresses && found_nobody(&last));
	iwcm_close(peers.channel);
	return status_of(&last);
}

/* Of a name's addresses it probes the first where anybody is. */
static enum exit_status probe_at(const struct options *options, const union iwcm_addr *addresses,
                                 size_t count)
{
	struct iwcm_channel *const channel = open_channel(options, true);
	struct probe probe;
	size_t tried = 0;
	bool has_findings;

	do {
		has_findings = probe_run(channel, options, &addresses[tried++], &probe);
	} while (!has_findings && tried < count && found_nobody(&probe.first));
	iwcm_close(channel);
	if (has_findings)
		output_for(options)->probe(&probe);
	else
		output_for(options)->event(iwcm_event_name(probe.first.type), &probe.first);
	return probe.revision != 0 ? EXIT_OK : status_of(&probe.first);
}

enum exit_status command_connect(const struct options *options)
{
	const struct iwcm_conn_param *const offer = &options->offer;
	union iwcm_addr addresses[MAX_ADDRESSES];
	const size_t count = parse_address(options->operands[0], false, addresses);

	if (offer->revision == 1 && (offer->flags & IWCM_CONN_EXACT_RTR) && offer->rtr_set)
		errx(EXIT_USAGE, "MPA revision 1 has no RTR");
	if (options->probe &&
	    (offer->revision || offer->flags || options->has_depths || options->has_hold))
		errx(EXIT_USAGE,
		     "--probe makes its own offers, and takes only --timeout and private data");
	return (options->probe ? probe_at : connect_to)(options, addresses, count);
}
