/* SPDX-License-Identifier: BSD-2-Clause */
/* Two libiwcm channels on the test's daemon: a server with one listener, and a client. */
#ifndef TESTS_CHANNELS_H
#define TESTS_CHANNELS_H

#include <errno.h>

#include "support/rig.h"

#define OUR_REQUEST REQUEST_KEY "50 02 0004 0000 0000"
#define PLAIN_REPLY REPLY_KEY "50 02 0004 0000 0000"

#define assert_fails(call, error)                                                                  \
	do {                                                                                       \
		const int failure = (call) == -1 ? errno : 0;                                      \
		ck_assert_int_eq(failure, error);                                                  \
	} while (0)

extern struct iwcm_channel *server;
extern struct iwcm_channel *client;
extern union iwcm_addr address; /* where the listener is, and where the client dials */
extern iwcm_id listener;

void start(const char *const settings[]);
void listen_on(sa_family_t family, int backlog);
iwcm_id dial(const struct iwcm_conn_param *param);
void connect_pair(struct iwcm_event *active, struct iwcm_event *passive);

/* Dials a bare responder, and returns its socket with our Request read. */
int dial_raw(void);

struct iwcm_event expect(struct iwcm_channel *channel, enum iwcm_event_type type);
struct iwcm_event expect_end(struct iwcm_channel *channel, enum iwcm_event_type type,
                             enum iwcm_reason reason, int error);

/* Once the daemon is down to this many ids, no event can be on its way: checks that none is left.
 */
void assert_quiet(size_t ids);

#endif
