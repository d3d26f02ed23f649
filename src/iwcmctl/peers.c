/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/peers.h"

#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "common/cause.h"
#include "common/clock.h"
#include "datapath/conn.h"
#include "iwcmctl/output.h"

struct peer {
	LIST_ENTRY(peer) siblings;
	iwcm_id id;
	struct cq cq;
	struct qp qp;
	struct conn conn;
	struct conn_status reported;
	uint64_t close_ns;
};

struct iwcm_conn_param peers_conn_param(const struct options *options)
{
	struct iwcm_conn_param param = options->offer;

	param.private_data = options->private_data;
	param.private_data_len = options->private_data_len;
	return param;
}

static void ignore_event(struct qp *qp, enum ibv_event_type type)
{
}

/* Its queues have no room, so nothing ever completes. */
static bool start_peer(struct peer *peer, const struct iwcm_event *event)
{
	static const struct region_table no_regions;
	const struct qp_config config = { .keys.regions = &no_regions,
		                          .send_cq = &peer->cq,
		                          .recv_cq = &peer->cq,
		                          .raise = ignore_event };
	struct conn_handoff handoff = conn_handoff_of(event);

	handoff.agreement.receive_wait_ms = 0; /* none will ever be posted */
	if (qp_init(&peer->qp, &config) != 0)
		return false;
	qp_expect_peer(&peer->qp, false);
	conn_init(&peer->conn, &peer->qp);
	return conn_start(&peer->conn, &handoff) == 0;
}

static struct peer *add_peer(struct peers *peers, const struct iwcm_event *event)
{
	struct peer *const peer = calloc(1, sizeof(*peer));

	if (!peer || !start_peer(peer, event))
		errx(EXIT_FAILED, "out of memory");
	peer->id = event->id;
	peer->close_ns = NEVER;
	iwcm_set_context(peers->channel, peer->id, peer);
	LIST_INSERT_HEAD(&peers->all, peer, siblings);
	peers->count++;
	return peer;
}

void peers_destroy(struct peers *peers, const struct iwcm_event *event)
{
	struct peer *const peer = event->context;

	iwcm_destroy_id(peers->channel, event->id);
	if (!peer)
		return;
	LIST_REMOVE(peer, siblings);
	peers->count--;
	conn_destroy(&peer->conn);
	qp_destroy(&peer->qp);
	free(peer);
}

static void serve(const struct peers *peers, struct peer *peer)
{
	struct conn *const conn = &peer->conn;

	conn_progress(conn);
	conn_expire(conn, clock_now_ns());
	if (clock_now_ns() >= peer->close_ns) {
		peer->close_ns = NEVER;
		conn_close(conn);
	}

	const struct conn_status status = conn_status(conn);
	conn_report(&status, &peer->reported, peers->channel, peer->id);
}

static uint64_t deadline_of(const struct peer *peer)
{
	return MIN(peer->close_ns, peer->conn.deadline_ns);
}

static void wait_and_serve(const struct peers *peers)
{
	struct pollfd *const fds = calloc(peers->count + 1, sizeof(*fds));
	uint64_t deadline = NEVER;
	struct peer *peer;
	nfds_t count = 0;

	if (!fds)
		err(EXIT_FAILED, NULL);
	fds[count++] = (struct pollfd){ .fd = iwcm_fd(peers->channel), .events = POLLIN };
	LIST_FOREACH(peer, &peers->all, siblings) {
		const short events = conn_poll_events(&peer->conn, false);

		fds[count++] = (struct pollfd){ events ? peer->conn.carrier->fd : -1, events, 0 };
		deadline = MIN(deadline, deadline_of(peer));
	}
	if (poll(fds, count, clock_ms_until(deadline)) < 0 && errno != EINTR)
		err(EXIT_FAILED, "poll");
	count = 1;
	LIST_FOREACH(peer, &peers->all, siblings) {
		if (fds[count++].revents || deadline_of(peer) <= clock_now_ns())
			serve(peers, peer);
	}
	free(fds);
}

/* The daemon saw only the FIN. What came before it, a Terminate perhaps, may say more. */
static void add_own_findings(struct peers *peers, struct peer *peer, struct iwcm_event *event)
{
	const struct iwcm_cause *const own = &peer->conn.cause;

	while (conn_poll_events(&peer->conn, false) & POLLIN && !conn_has_ended(&peer->conn))
		serve(peers, peer);
	/* The daemon sees a FIN or a reset for itself, and may know the reason behind it. */
	if (reason_is_symptom(own->reason) ||
	    !cause_yields_to(&event->info.cause, own->reason, CAUSE_DATA_PATH_REPORT))
		return;
	event->reason = own->reason;
	if (!reason_is_orderly(own->reason))
		event->status = -EPROTO;
	event->info.cause =
		(struct iwcm_cause){ event->status, own->reason, false, own->terminate };
}

bool found_nobody(const struct iwcm_event *event)
{
	return reason_is_nobody_there(event->reason) || event->reason == IWCM_REASON_NO_ROUTE;
}

void peers_next_event(struct peers *peers, struct iwcm_event *event)
{
	do {
		while (iwcm_get_event(peers->channel, event, 0) != 0) {
			if (errno != EAGAIN)
				err(EXIT_NO_DAEMON, "lost the daemon");
			wait_and_serve(peers);
		}
		if (event->fd >= 0)
			event->context = add_peer(peers, event);
	} while (event->type == IWCM_EVENT_HANDOFF);

	struct peer *const peer = event->context;
	if (event->type == IWCM_EVENT_ESTABLISHED && peers->hold_ns != NEVER)
		peer->close_ns = clock_now_ns() + peers->hold_ns;
	if (event->type == IWCM_EVENT_DISCONNECTED && event->reason != IWCM_REASON_DAEMON_LOST)
		add_own_findings(peers, peer, event);
	if (!peers->is_quiet && (!peers->has_more_addresses || !found_nobody(event)))
		output_for(peers->options)->event(iwcm_event_name(event->type), event);
}

void peers_run_connection(struct peers *peers, const union iwcm_addr *address,
                          const struct iwcm_conn_param *param, struct iwcm_event *first,
                          struct iwcm_event *last)
{
	iwcm_id id;

	if (iwcm_create_id(peers->channel, &id, NULL) != 0 ||
	    iwcm_connect(peers->channel, id, &address->sa, param) != 0)
		fail_call("cannot connect");
	peers_next_event(peers, first);
	*last = *first;
	while (last->type == IWCM_EVENT_ESTABLISHED)
		peers_next_event(peers, last);
	peers_destroy(peers, last);
}
