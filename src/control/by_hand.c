/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/by_hand.h"

#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/descriptor.h"
#include "common/util.h"
#include "control/link.h"
#include "control/qp_number.h"
#include "control/verbose.h"

enum {
	SELF_RECEIVE_WAIT_MS = 5000, /* no hand-off brings the daemon's setting */
};

struct pairing {
	struct link_user link;
	struct qp *qp;
	uint32_t qp_num;
	uint32_t peer_qp_num;
	UT_hash_handle hh;
};

static struct pairing *pairings;

static void dissolve(struct pairing *pairing)
{
	link_remove(&pairing->link);
	qp_unclaim(pairing->qp);
	HASH_DEL(pairings, pairing);
	free(pairing);
}

static void follow_qp(struct pairing *pairing)
{
	const struct conn_news news = qp_news(pairing->qp);

	if (!news.ended)
		return;
	if (news.cause.reason != IWCM_REASON_LOCAL_CLOSE)
		verbose_pair_failure(pairing->qp_num, pairing->peer_qp_num, &news.cause);
	if (pairing->link.handle)
		iwcm_disconnect_ex(link_channel(), pairing->link.handle, IWCM_CLOSE_ABANDONED,
		                   &news.cause);
	dissolve(pairing);
}

static void on_qp_news(uint32_t qp_num)
{
	struct pairing *pairing;

	lock_take(&link_lock);
	HASH_FIND(hh, pairings, &qp_num, sizeof(qp_num), pairing);
	if (pairing)
		follow_qp(pairing);
	lock_release(&link_lock);
}

/* The depths that ibv_modify_qp() takes only matter to a card, so we allow the most. */
static int start(struct pairing *pairing, struct conn_handoff handoff)
{
	handoff.agreement.role = IWCM_ROLE_BY_HAND;
	handoff.agreement.ird = handoff.agreement.ord = DEVICE_MAX_READS;
	return qp_start(pairing->qp, &handoff);
}

static void on_event(struct link_user *user, const struct iwcm_event *event)
{
	struct pairing *const pairing = CONTAINER_OF(user, struct pairing, link);

	if (event->type == IWCM_EVENT_ESTABLISHED) {
		if (start(pairing, (struct conn_handoff){ event->fd, event->memory_fd,
		                                          event->info.agreement }) != 0)
			qp_abort(pairing->qp);
	} else if (event->type == IWCM_EVENT_CONNECT_ERROR ||
	           event->reason != IWCM_REASON_DAEMON_LOST) {
		verbose_pair_failure(pairing->qp_num, pairing->peer_qp_num, &event->info.cause);
		qp_abort(pairing->qp);
	}
	follow_qp(pairing);
}

/* TCP is the one kind of stream socket that can be its own peer. */
static int connect_to_self(struct pairing *pairing)
{
	union iwcm_addr self = { .in = { .sin_family = AF_INET,
		                         .sin_addr.s_addr = htonl(INADDR_LOOPBACK) } };
	socklen_t len = addr_len(&self);
	const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const int on = 1;

	if (fd < 0)
		return -errno;
	if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0 &&
	    bind(fd, &self.sa, len) == 0 && getsockname(fd, &self.sa, &len) == 0 &&
	    connect(fd, &self.sa, len) == 0)
		return start(pairing,
		             (struct conn_handoff){ descriptor_keep(fd),
		                                    -1,
		                                    { .receive_wait_ms = SELF_RECEIVE_WAIT_MS } });

	const int error = errno;
	close(fd);
	return -error;
}

static int ask_daemon(struct pairing *pairing)
{
	int error = qp_numbers_renew();

	if (!error)
		error = link_add(&pairing->link);
	if (!error)
		error = qp_await_peer(pairing->qp);
	if (!error && iwcm_connect_qp(link_channel(), pairing->link.handle, pairing->qp_num,
	                              pairing->peer_qp_num, IWCM_CONN_SHARED_MEMORY) != 0)
		error = -errno;
	return error;
}

static int connect_locked(uint32_t qp_num, uint32_t peer_qp_num)
{
	struct pairing *const pairing = malloc(sizeof(*pairing));
	struct pairing *before;

	if (!pairing)
		return -ENOMEM;
	*pairing = (struct pairing){ .link.on_event = on_event,
		                     .qp_num = qp_num,
		                     .peer_qp_num = peer_qp_num };
	/* Another thread may be on its way to tell us that the QP's last pairing has ended. */
	HASH_FIND(hh, pairings, &qp_num, sizeof(qp_num), before);
	if (before)
		follow_qp(before);

	int error = qp_claim(qp_num, &(struct qp_claim){ on_qp_news, qp_num, true }, &pairing->qp);
	if (!error)
		HASH_ADD(hh, pairings, qp_num, sizeof(qp_num), pairing);
	if (error || !HASH_ADDED(pairing->hh)) {
		if (!error)
			qp_unclaim(pairing->qp);
		free(pairing);
		return error ? -EINVAL : -ENOMEM;
	}
	error = qp_num == peer_qp_num ? connect_to_self(pairing) : ask_daemon(pairing);
	if (error)
		dissolve(pairing);
	return error;
}

int by_hand_connect(struct qp *qp, uint32_t peer_qp_num)
{
	lock_take(&link_lock);

	const int error = connect_locked(qp->verbs.qp_num, peer_qp_num);
	lock_release(&link_lock);
	return error;
}
