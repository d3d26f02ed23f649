/* SPDX-License-Identifier: BSD-2-Clause */
#include <inttypes.h>
#include <string.h>

#include "common/escape.h"
#include "common/util.h"
#include "core/names.h"
#include "iwcmctl/objects.h"

enum {
	MOST_REGIONS = 32,
};

static void print_requests(const struct object_queue *queue)
{
	for (size_t i = 0; i < ARRAY_LEN(queue->requests); i++) {
		const struct object_request *const request = &queue->requests[i];

		if (request->progress != REQUEST_NONE)
			printf("      %-14s wr_id %" PRIu64 ", %s of %u bytes%s\n",
			       request_state(request), request->wr_id, opcode_name(request->opcode),
			       request->len, request->is_signalled ? "" : ", unsignalled");
	}
}

static void print_queue(const char *name, const struct object_queue *queue, uint64_t srq)
{
	if (srq)
		printf("    %s: from SRQ 0x%" PRIx64, name, srq);
	else
		printf("    %s: %u of %u outstanding", name, queue->outstanding, queue->depth);
	printf(", %" PRIu64 " succeeded, %" PRIu64 " failed; CQ 0x%" PRIx64 "\n", queue->succeeded,
	       queue->failed, queue->cq);
	print_requests(queue);
}

static void print_qp(const struct object_qp *qp)
{
	printf("  QP %u, %s, %s", qp->qp_num, qp_type_of(qp), qp_state_name(qp->state));
	if (qp->id_number)
		printf(", id %" PRIu64, qp->id_number);
	if (qp->peer_qp_num)
		printf(", with QP %u", qp->peer_qp_num);
	printf("\n    waits for %s\n", wait_words(qp->wait).text);
	if (qp->type != IBV_QPT_UD)
		printf("    bytes: %" PRIu64 " sent, %" PRIu64 " received, %" PRIu64
		       " not yet taken by the peer\n",
		       qp->bytes_sent, qp->bytes_received, qp->bytes_unread);
	print_queue("send queue", &qp->send, 0);
	print_queue("receive queue", &qp->receive, qp->srq);
}

static void print_cq(const struct object_cq *cq)
{
	printf("  CQ 0x%" PRIx64 ": %u of %u wait to be polled, %" PRIu64 " polled%s", cq->address,
	       cq->unpolled, cq->depth, cq->polled,
	       cq->has_overflowed ? "; it has overflowed" : "");
	if (cq->has_channel)
		printf("; %s; events: %u to take, %u to acknowledge",
		       cq->is_armed ? "armed" : "not armed", cq->events_pending,
		       cq->events_unacknowledged);
	putchar('\n');
}

static void print_regions(const struct answer *answer)
{
	struct object_region region;
	size_t count = 0;

	for (size_t at = 0; answer_next(answer, &at, OBJECT_REGION, &region, sizeof(region));) {
		if (++count > MOST_REGIONS)
			continue;
		printf("  region of %" PRIu64 " bytes at 0x%" PRIx64 ", key 0x%x", region.len,
		       region.address, region.key);
		for (unsigned int bit = 0; access_flag_name(bit); bit++) {
			if (region.access >> bit & 1)
				printf(", %s", access_flag_name(bit));
		}
		putchar('\n');
	}
	if (count > MOST_REGIONS)
		printf("  and %zu more regions, which --json lists\n", count - MOST_REGIONS);
}

void objects_print_text(const struct answer *answer)
{
	const struct iwcm_abi_device *const device = &answer->device;
	char comm[ESCAPED_SIZE(IWCM_COMM_LEN)];
	struct object_qp qp;
	struct object_cq cq;
	struct object_srq srq;

	printf("%s, pid %u",
	       escape(comm, device->comm, strnlen(device->comm, sizeof(device->comm))),
	       device->pid);
	if (answer->state != ANSWER_WHOLE) {
		puts(answer->state == ANSWER_STOPPED
		             ? ", is stopped, by a signal or a debugger; so is its device"
		             : ", has not answered within a second");
		return;
	}
	putchar('\n');
	for (size_t at = 0; answer_next(answer, &at, OBJECT_QP, &qp, sizeof(qp));)
		print_qp(&qp);
	for (size_t at = 0; answer_next(answer, &at, OBJECT_SRQ, &srq, sizeof(srq));)
		printf("  SRQ 0x%" PRIx64 ": %u of %u outstanding\n", srq.address, srq.outstanding,
		       srq.depth);
	for (size_t at = 0; answer_next(answer, &at, OBJECT_CQ, &cq, sizeof(cq));)
		print_cq(&cq);
	print_regions(answer);
}
