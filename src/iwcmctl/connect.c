/* SPDX-License-Identifier: BSD-2-Clause */
/* iwcmctl connect */
#include <err.h>
#include <errno.h>

#include "common/util.h"
#include "iwcmctl/parse.h"
#include "iwcmctl/peers.h"

static enum exit_status status_of(const struct iwcm_event *last)
{
	if (last->type == IWCM_EVENT_DISCONNECTED)
		return last->status == 0 ? EXIT_OK : EXIT_FAILED;
	if (last->reason == IWCM_REASON_REJECTED)
		return EXIT_REJECTED;
	if (last->reason == IWCM_REASON_NO_LISTENER || last->type == IWCM_EVENT_UNREACHABLE)
		return EXIT_UNREACHABLE;
	return EXIT_FAILED;
}

enum exit_status command_connect(const struct options *options)
{
	const union iwcm_addr address = parse_address(options->operands[0], false);
	const struct iwcm_conn_param param = peers_conn_param(options);
	struct peers peers = { .channel = open_channel(options, true),
		               .options = options,
		               .hold_ns = options->hold_ms * NS_PER_MS };
	struct iwcm_event event;
	iwcm_id id;

	if (iwcm_create_id(peers.channel, &id, NULL) != 0 ||
	    iwcm_connect(peers.channel, id, &address.sa, &param) != 0)
		err(errno == ENOTCONN ? EXIT_NO_DAEMON : EXIT_FAILED, "cannot connect to %s",
		    options->operands[0]);
	do {
		peers_next_event(&peers, &event);
	} while (event.type == IWCM_EVENT_ESTABLISHED);
	peers_destroy(&peers, &event);
	iwcm_close(peers.channel);
	return status_of(&event);
}
