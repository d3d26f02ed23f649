/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/channels.h"

#include <poll.h>

struct iwcm_channel *server;
struct iwcm_channel *client;
union iwcm_addr address;
iwcm_id listener;

void start(const char *const settings[])
{
	daemon_start(settings);
	server = iwcm_open(NULL, 0);
	client = iwcm_open(NULL, 0);
	ck_assert(server && client);
}

void listen_on(sa_family_t family, int backlog)
{
	address = loopback(family);
	ck_assert_int_eq(iwcm_create_id(server, &listener, &address), 0);
	ck_assert_int_eq(iwcm_set_option(server, listener, IWCM_OPTION_REPORT_DROPS, 1), 0);
	ck_assert_int_eq(iwcm_bind(server, listener, &address.sa, &address), 0);
	ck_assert_int_eq(iwcm_listen(server, listener, backlog), 0);
}

iwcm_id dial(const struct iwcm_conn_param *param)
{
	iwcm_id id;

	ck_assert_int_eq(iwcm_create_id(client, &id, NULL), 0);
	ck_assert_int_eq(iwcm_connect(client, id, &address.sa, param), 0);
	return id;
}

struct iwcm_event expect(struct iwcm_channel *channel, enum iwcm_event_type type)
{
	struct iwcm_event event;

	ck_assert_int_eq(poll(&(struct pollfd){ iwcm_fd(channel), POLLIN, 0 }, 1, PATIENCE_MS), 1);
	ck_assert_int_eq(iwcm_get_event(channel, &event, PATIENCE_MS), 0);
	ck_assert_str_eq(iwcm_event_name(event.type), iwcm_event_name(type));
	return event;
}

struct iwcm_event expect_end(struct iwcm_channel *channel, enum iwcm_event_type type,
                             enum iwcm_reason reason, int error)
{
	const struct iwcm_event event = expect(channel, type);

	ck_assert_str_eq(iwcm_reason_name(event.reason), iwcm_reason_name(reason));
	ck_assert_int_eq(event.status, -error);
	return event;
}

void assert_quiet(size_t ids)
{
	struct iwcm_event event;

	await_id_count(ids);
	assert_fails(iwcm_get_event(client, &event, 0), EAGAIN);
	if (server)
		assert_fails(iwcm_get_event(server, &event, 0), EAGAIN);
}

void connect_pair(struct iwcm_event *active, struct iwcm_event *passive)
{
	dial(NULL);
	ck_assert_int_eq(iwcm_accept(server, expect(server, IWCM_EVENT_CONNECT_REQUEST).id, NULL),
	                 0);
	*passive = expect(server, IWCM_EVENT_ESTABLISHED);
	*active = expect(client, IWCM_EVENT_ESTABLISHED);
}

int dial_raw(void)
{
	const int raw = raw_listen(&address);

	dial(NULL);

	const int fd = raw_accept(raw);
	raw_expect(fd, OUR_REQUEST);
	return fd;
}
