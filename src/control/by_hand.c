/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/by_hand.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#include "common/addr.h"
#include "common/descriptor.h"
#include "common/syscalls.h"
#include "control/link.h"
#include "control/qp_number.h"
#include "control/verbose.h"

enum {
	DEFAULT_RECEIVE_WAIT_MS = 5000, /* for a QP that names itself, if the daemon will not say */
};

struct pairing {
	struct link_user link;
	struct claim claim;
	uint32_t qp_num;
	uint32_t peer_qp_num;
};

static void dissolve(struct pairing *pairing)
{
	link_remove(&pairing->link);
	claim_release(&pairing->claim);
	free(pairing);
}

static void explain(const struct claim *claim)
{
	const struct pairing *const pairing = CONTAINER_OF(claim, struct pairing, claim);

	if (claim->status.cause.reason != IWCM_REASON_LOCAL_CLOSE)
		verbose_pair_failure(pairing->qp_num, pairing->peer_qp_num, &claim->status.cause);
}

static void on_report(struct report *report)
{
	struct pairing *const pairing = CONTAINER_OF(report, struct pairing, claim.report);
	const struct conn_status status = claim_status(&pairing->claim, 0);

	if (!status.ended)
		return;
	if (pairing->link.handle)
		iwcm_disconnect_ex(link_channel(), pairing->link.handle, IWCM_CLOSE_ABANDONED,
		                   &status.cause);
	dissolve(pairing);
}

static void fail(struct pairing *pairing, const struct iwcm_cause *cause)
{
	verbose_pair_failure(pairing->qp_num, pairing->peer_qp_num, cause);
	claim_abort(&pairing->claim);
}

static void fail_with_errno(struct pairing *pairing, int status)
{
	fail(pairing, &(struct iwcm_cause){ .status = status, .reason = IWCM_REASON_SYSTEM_ERROR });
}

/* The depths that ibv_modify_qp() takes only matter to a card, so we allow the most. */
static void start(struct pairing *pairing, struct conn_handoff handoff)
{
	handoff.agreement.role = IWCM_ROLE_BY_HAND;
	handoff.agreement.ird = handoff.agreement.ord = QP_MAX_READS;

	const int error = claim_start(&pairing->claim, &handoff);
	if (error && error != -ECONNABORTED)
		fail_with_errno(pairing, error);
}

/* TCP is the one kind of stream socket that can be its own peer. Returns it or a negative errno. */
static int connect_to_self(void)
{
	union iwcm_addr self = { .in = { .sin_family = AF_INET,
		                         .sin_addr.s_addr = htonl(INADDR_LOOPBACK) } };
	socklen_t len = addr_len(&self);
	const int fd = sys_socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const int on = 1;

	if (fd < 0)
		return -errno;
	if (sys_setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0 &&
	    sys_bind(fd, &self.sa, len) == 0 && sys_getsockname(fd, &self.sa, &len) == 0 &&
	    sys_connect(fd, &self.sa, len) == 0)
		return descriptor_keep(fd);

	const int error = errno;
	sys_close(fd);
	return -error;
}

/* All that it needs of the daemon is a setting. One of an earlier release refuses the question. */
static void start_with_self(struct pairing *pairing, const struct iwcm_event *event)
{
	struct iwcm_agreement agreement = { .receive_wait_ms = DEFAULT_RECEIVE_WAIT_MS };

	if (event->type == IWCM_EVENT_ESTABLISHED) {
		agreement.receive_wait_ms = event->info.agreement.receive_wait_ms;
		descriptor_close(event->fd);
	}
	link_remove(&pairing->link);

	const int fd = connect_to_self();
	if (fd < 0)
		fail_with_errno(pairing, fd);
	else
		start(pairing, (struct conn_handoff){ fd, -1, agreement });
}

static void on_event(struct link_user *user, const struct iwcm_event *event)
{
	struct pairing *const pairing = CONTAINER_OF(user, struct pairing, link);

	if (pairing->qp_num == pairing->peer_qp_num)
		start_with_self(pairing, event);
	else if (event->type == IWCM_EVENT_ESTABLISHED)
		start(pairing,
		      (struct conn_handoff){ event->fd, event->memory_fd, event->info.agreement });
	else if (event->type == IWCM_EVENT_CONNECT_ERROR ||
	         event->reason != IWCM_REASON_DAEMON_LOST)
		fail(pairing, &event->info.cause);
}

static int ask_daemon(struct pairing *pairing)
{
	const uint32_t flags = pairing->qp_num == pairing->peer_qp_num
	                               ? IWCM_CONN_NATIVE
	                               : claim_conn_flags(&pairing->claim);
	int error = qp_numbers_renew();

	if (!error)
		error = link_add(&pairing->link);
	if (!error && iwcm_connect_qp(link_channel(), pairing->link.handle, pairing->qp_num,
	                              pairing->peer_qp_num, flags) != 0)
		error = -errno;
	return error;
}

static int connect_locked(struct endpoint *endpoint, uint32_t peer_qp_num)
{
	struct pairing *const pairing = malloc(sizeof(*pairing));

	if (!pairing)
		return -ENOMEM;
	*pairing = (struct pairing){ .link.on_event = on_event,
		                     .claim = { .report.deliver = on_report,
		                                .explain = explain,
		                                .interests = INTEREST_ORDERLY_END },
		                     .qp_num = endpoint->qp.number,
		                     .peer_qp_num = peer_qp_num };
	reports_deliver(); /* the QP's last pairing may have yet to hear that it has ended */

	int error = claim_take(&pairing->claim, endpoint, true);
	if (!error)
		error = ask_daemon(pairing);
	if (error)
		dissolve(pairing);
	return error == -EADDRINUSE ? -EINVAL : error;
}

int by_hand_connect(struct endpoint *endpoint, uint32_t peer_qp_num)
{
	link_enter();

	const int error = connect_locked(endpoint, peer_qp_num);
	link_leave();
	return error;
}
