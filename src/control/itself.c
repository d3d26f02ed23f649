/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/itself.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#include "common/addr.h"
#include "common/descriptor.h"
#include "common/syscalls.h"
#include "control/link.h"
#include "control/verbose.h"

enum {
	DEFAULT_RECEIVE_WAIT_MS = 5000, /* if the daemon will not say */
};

struct loop {
	struct link_user link;
	struct claim claim;
	uint32_t qp_num;
};

static void dissolve(struct loop *loop)
{
	link_remove(&loop->link);
	claim_release(&loop->claim);
	free(loop);
}

static void explain(const struct claim *claim)
{
	const struct loop *const loop = CONTAINER_OF(claim, struct loop, claim);

	if (claim->status.cause.reason != IWCM_REASON_LOCAL_CLOSE)
		verbose_pair_failure((struct subject){ .qp_num = loop->qp_num }, loop->qp_num, NULL,
		                     &claim->status.cause);
}

static void on_report(struct report *report)
{
	struct loop *const loop = CONTAINER_OF(report, struct loop, claim.report);

	if (claim_status(&loop->claim, 0).ended)
		dissolve(loop);
}

/* TCP is the one kind of stream socket that can be its own peer. Returns it or a negative errno. */
static int open_looped_socket(void)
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
static void on_event(struct link_user *user, const struct iwcm_event *event)
{
	struct loop *const loop = CONTAINER_OF(user, struct loop, link);
	struct conn_handoff handoff = { .memory_fd = -1,
		                        .agreement = { .role = IWCM_ROLE_BY_HAND,
		                                       .ird = QP_MAX_READS,
		                                       .ord = QP_MAX_READS,
		                                       .receive_wait_ms =
		                                               DEFAULT_RECEIVE_WAIT_MS } };

	if (event->type == IWCM_EVENT_ESTABLISHED) {
		handoff.agreement.receive_wait_ms = event->info.agreement.receive_wait_ms;
		descriptor_close(event->fd);
	}
	link_remove(user);
	handoff.fd = open_looped_socket();

	const int error = handoff.fd < 0 ? handoff.fd : claim_start(&loop->claim, &handoff);
	if (!error || error == -ECONNABORTED)
		return;
	verbose_pair_failure(
		(struct subject){ .qp_num = loop->qp_num }, loop->qp_num, NULL,
		&(struct iwcm_cause){ .status = error, .reason = IWCM_REASON_SYSTEM_ERROR });
	claim_abort(&loop->claim);
}

int connect_to_itself(struct endpoint *endpoint)
{
	struct loop *const loop = malloc(sizeof(*loop));

	if (!loop)
		return -ENOMEM;
	*loop = (struct loop){ .link.on_event = on_event,
		               .claim = { .report.deliver = on_report,
		                          .explain = explain,
		                          .interests = INTEREST_ORDERLY_END },
		               .qp_num = endpoint->qp.number };

	int error = claim_take(&loop->claim, endpoint, true);
	if (!error)
		error = link_add(&loop->link);
	if (!error && iwcm_connect_qp(link_channel(), loop->link.handle, loop->qp_num, loop->qp_num,
	                              IWCM_CONN_NATIVE) != 0)
		error = -errno;
	if (error)
		dissolve(loop);
	return error;
}
