/* SPDX-License-Identifier: BSD-2-Clause */
/* iwcmctl connect */
#include <err.h>

#include "common/cause.h"
#include "common/util.h"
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

static void run_connection(struct peers *peers, const union iwcm_addr *address,
                           struct iwcm_event *last)
{
	const struct iwcm_conn_param param = peers_conn_param(peers->options);
	iwcm_id id;

	if (iwcm_create_id(peers->channel, &id, NULL) != 0 ||
	    iwcm_connect(peers->channel, id, &address->sa, &param) != 0)
		fail_call("cannot connect");
	do {
		peers_next_event(peers, last);
	} while (last->type == IWCM_EVENT_ESTABLISHED);
	peers_destroy(peers, last);
}

enum exit_status command_connect(const struct options *options)
{
	const struct iwcm_conn_param *const offer = &options->offer;
	union iwcm_addr addresses[MAX_ADDRESSES];
	const size_t count = parse_address(options->operands[0], false, addresses);

	if (offer->revision == 1 && (offer->flags & IWCM_CONN_EXACT_RTR) && offer->rtr_set)
		errx(EXIT_USAGE, "MPA revision 1 has no RTR");

	struct peers peers = { .channel = open_channel(options, true),
		               .options = options,
		               .hold_ns = options->hold_ms * NS_PER_MS };
	struct iwcm_event last;
	size_t tried = 0;

	do {
		peers.has_more_addresses = tried + 1 < count;
		run_connection(&peers, &addresses[tried++], &last);
	} while (peers.has_more_addresses && found_nobody(&last));
	iwcm_close(peers.channel);
	return status_of(&last);
}
