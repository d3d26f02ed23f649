/* SPDX-License-Identifier: BSD-2-Clause */
/* iwcmctl listen */
#include <err.h>
#include <errno.h>

#include "common/cause.h"
#include "common/util.h"
#include "iwcmctl/output.h"
#include "iwcmctl/parse.h"
#include "iwcmctl/peers.h"

struct server {
	struct peers peers;
	iwcm_id listener; /* 0 once --count requests have come */
	uint32_t requests;
	uint32_t open; /* accepted ids that have yet to end */
	bool failed;
};

static void start(struct server *server, const union iwcm_addr *address)
{
	struct iwcm_channel *const channel = server->peers.channel;
	const struct options *const options = server->peers.options;
	struct iwcm_event event = { .fd = -1 };

	if (iwcm_create_id(channel, &server->listener, NULL) != 0 ||
	    iwcm_set_option(channel, server->listener, IWCM_OPTION_REPORT_DROPS, true) != 0 ||
	    iwcm_bind(channel, server->listener, &address->sa, NULL) != 0 ||
	    iwcm_listen(channel, server->listener, 0) != 0 ||
	    iwcm_query_id(channel, server->listener, &event.info) != 0)
		errx(errno == ENOTCONN ? EXIT_NO_DAEMON : EXIT_FAILED, "cannot listen on %s: %s",
		     options->operands[0],
		     cause_format_errno(errno, IWCM_REASON_TOO_MANY_IDS).text);
	output_for(options)->event("LISTENING", &event);
}

static void answer(struct server *server, const struct iwcm_event *request)
{
	struct iwcm_channel *const channel = server->peers.channel;
	const struct options *const options = server->peers.options;
	const struct iwcm_conn_param param = peers_conn_param(options);
	const int result = options->reject ? iwcm_reject(channel, request->id, param.private_data,
	                                                 param.private_data_len)
	                                   : iwcm_accept(channel, request->id, &param);

	if (result != 0 && errno == EMSGSIZE)
		warnx("cannot answer: %s", iwcm_reason_text(IWCM_REASON_PRIVATE_DATA_TOO_LONG));
	else if (result != 0)
		warn("cannot answer");
	server->failed |= result != 0;
	if (result != 0 || options->reject)
		peers_destroy(&server->peers, request);
	else
		server->open++;
	if (options->count > 0 && ++server->requests == options->count) {
		iwcm_destroy_id(channel, server->listener);
		server->listener = 0;
	}
}

static void handle(struct server *server, const struct iwcm_event *event)
{
	const bool is_last =
		event->type == IWCM_EVENT_CONNECT_ERROR || event->type == IWCM_EVENT_TIMEWAIT_EXIT;

	if (event->type == IWCM_EVENT_CONNECT_REQUEST) {
		answer(server, event);
	} else if (event->id != 0 && event->id == server->listener) {
		server->listener = 0;
		server->failed = true;
	} else if (event->id != 0 && is_last) {
		peers_destroy(&server->peers, event);
		server->open--;
	}
}

enum exit_status command_listen(const struct options *options)
{
	union iwcm_addr addresses[MAX_ADDRESSES];

	parse_address(options->operands[0], true, addresses);

	struct server server = {
		.peers = { .channel = open_channel(options, true),
		           .options = options,
		           .hold_ns = options->has_hold ? options->hold_ms * NS_PER_MS : NEVER },
	};
	struct iwcm_event event;

	start(&server, &addresses[0]);
	while (server.listener != 0 || server.open > 0) {
		peers_next_event(&server.peers, &event);
		handle(&server, &event);
	}
	iwcm_close(server.peers.channel);
	return server.failed ? EXIT_FAILED : EXIT_OK;
}
