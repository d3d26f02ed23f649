/* SPDX-License-Identifier: BSD-2-Clause */
#include "tap/check.h"

#include <inttypes.h>
#include <isa-l/crc.h>

#include "tap/marks.h"
#include "tap/words.h"

/* Goes through the buffers of a WQE that has some. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_EACH_BUFFER(sge, wqe)                                                                  \
	for (const struct ibv_sge *sge = (wqe)->sges, *const sge##_end =                           \
	                                                      (sge) + count_buffers(wqe);          \
	     (sge) < sge##_end; (sge)++)                                                           \
		if ((sge)->length > 0)
// NOLINTEND(bugprone-macro-parentheses)

static size_t count_buffers(const struct wqe *wqe)
{
	size_t count = 0;

	if (!wqe_is_receive(wqe) && (wqe_is_local(wqe) || wqe->is_inline))
		return 0;
	for (uint64_t covered = 0; covered < wqe->len;)
		covered += wqe->sges[count++].length;
	return count;
}

/* NULL unless the range lies within its region. The core fails a request that is wrong there. */
static const struct region *region_of(const struct qp *qp, const struct ibv_sge *range)
{
	const struct region *const region = region_find(qp->config.keys.regions, range->lkey);

	return region && region_check(&region->spec, region->spec.pd, range->addr, range->length,
	                              0) == REGION_GRANTED
	               ? region
	               : NULL;
}

static void check_memory(const struct qp *qp, const struct wqe *wqe, struct place *place)
{
	FOR_EACH_BUFFER(sge, wqe) {
		const struct region *const region = region_of(qp, sge);

		if (region && !marks_hold(region, sge->addr, sge->length))
			find(MISTAKE_UNMAPPED_MEMORY, place, subject_of_request(qp, wqe->wr_id),
			     "%s uses the region with lkey 0x%x, whose memory was unmapped while "
			     "it was registered; a card would go on using the old pages",
			     describe_wqe(wqe).text, sge->lkey);
	}
}

/* Returns false if there is no longer a region for all of it. */
static bool take_checksum(const struct qp *qp, const struct wqe *wqe, uint32_t *checksum)
{
	*checksum = 0;
	FOR_EACH_BUFFER(sge, wqe) {
		const struct region *const region = region_of(qp, sge);

		if (!region)
			return false;
		marks_hold(region, sge->addr, sge->length);
		*checksum = crc32_gzip_refl(
			*checksum, region->spec.memory + (sge->addr - region->spec.address),
			sge->length);
	}
	return true;
}

void check_buffers_up_to(struct checker *checker, const struct qp *qp, uint64_t end)
{
	const struct fifo *const wqes = &qp->sq.wqes;
	const uint64_t oldest = wqes->tail - MIN(wqes->tail, (uint64_t)wqes->depth);

	for (uint64_t index = MAX(checker->settled, oldest); index < end; index++) {
		const struct entry *const entry = ledger_at(checker->ledger, index);
		const struct wqe *const wqe = wq_at(&qp->sq, index);
		uint32_t checksum;

		if (entry->has_checksum && wqe->state != WQE_FAILED &&
		    take_checksum(qp, wqe, &checksum) && checksum != entry->checksum)
			find(MISTAKE_CHANGED_BUFFER, entry->place,
			     subject_of_request(qp, wqe->wr_id),
			     "the buffer of this %s has changed between its post and the poll of "
			     "its completion; a card may read it at any time in between",
			     describe_wqe(wqe).text);
	}
	checker->settled = MAX(checker->settled, end);
}

static void find_early_post(const struct qp *qp, uint64_t wr_id)
{
	find(MISTAKE_EARLY_POST, place_of_call(), subject_of_request(qp, wr_id),
	     "a request is posted to the send queue in %s; cards refuse or lose one before RTS",
	     qp_state_name(qp_verbs_state(qp)));
}

void check_refused_send(const struct qp *qp, const struct ibv_send_wr *wr)
{
	if (qp->state < QP_RTS)
		find_early_post(qp, wr->wr_id);
}

void check_posted_send(struct checker *checker, const struct qp *qp, bool has_fitted)
{
	const struct wqe *const wqe = wq_at(&qp->sq, qp->sq.wqes.tail - 1);
	struct entry *const entry = ledger_at(checker->ledger, qp->sq.wqes.tail - 1);

	if (qp->state == QP_ERROR)
		return;
	if (qp->state < QP_RTS)
		find_early_post(qp, wqe->wr_id);
	if (!has_fitted)
		find(MISTAKE_SEND_QUEUE_OVERRUN, entry->place, subject_of_request(qp, wqe->wr_id),
		     "%s is one more than the send queue's %u; on a card a request keeps its "
		     "slot until its completion, or a later one, is polled",
		     describe_wqe(wqe).text, qp->sq.wqes.depth);
	check_memory(qp, wqe, entry->place);
	/* What a fenced request sends may be what an earlier Read brings. */
	entry->has_checksum = !wqe_wants_response(wqe) && !wqe->fenced &&
	                      take_checksum(qp, wqe, &entry->checksum);
}

static void check_read(const struct qp *qp, const struct wqe *wqe, struct place *place)
{
	if ((qp->rules == RULES_IWARP ? qp->requester.ord : qp->attr.max_rd_atomic) == 0)
		find(MISTAKE_ZERO_READ_DEPTH, place, subject_of_request(qp, wqe->wr_id),
		     "%s is on a QP whose max_rd_atomic or initiator_depth is 0",
		     describe_wqe(wqe).text);
	if (qp->rules != RULES_IWARP || wqe_is_atomic(wqe))
		return;
	FOR_EACH_BUFFER(sge, wqe) {
		const struct region *const region = region_of(qp, sge);

		if (region && !(region->spec.access & IBV_ACCESS_REMOTE_WRITE))
			find(MISTAKE_READ_WITHOUT_REMOTE_WRITE, place,
			     subject_of_request(qp, wqe->wr_id),
			     "%s goes into the region with lkey 0x%x, which lacks "
			     "IBV_ACCESS_REMOTE_WRITE; iWARP cards need that",
			     describe_wqe(wqe).text, sge->lkey);
	}
}

void check_departure(const struct checker *checker, const struct qp *qp, const struct wqe *wqe)
{
	struct place *const place = ledger_at(checker->ledger, qp->requester.next)->place;

	check_memory(qp, wqe, place);
	if (wqe_wants_response(wqe))
		check_read(qp, wqe, place);
	if (qp->rules == RULES_IWARP && qp->label.is_passive && !checker->has_had_message)
		find(MISTAKE_RESPONDER_FIRST, place, subject_of_request(qp, wqe->wr_id),
		     "the end that has accepted posts a %s before anything has come; many iWARP "
		     "cards need the initiator to send first",
		     describe_wqe(wqe).text);
}

void check_receive(struct checker *checker, const struct qp *qp, const struct wqe *wqe)
{
	/* A datagram is no packet, but may be an answer just as well. */
	check_buffers_up_to(checker, qp, qp->requester.next);
	check_memory(qp, wqe, checker->receives_place);
}

static void check_peers_access(const struct qp *qp, const struct packet *packet)
{
	const struct ibv_sge range = { packet->address,
		                       packet->type > PACKET_READ ? ATOMIC_LEN : packet->len,
		                       packet->key };
	const struct region *const region = range.length > 0 ? region_of(qp, &range) : NULL;

	if (region && !marks_hold(region, range.addr, range.length))
		find(MISTAKE_UNMAPPED_MEMORY, marks_place(packet->key), subject_of_qp(qp),
		     "the peer's %s is for a region whose memory was unmapped while it was "
		     "registered; a card would go on using the old pages",
		     describe_packet(packet).text);
}

void check_arrival(struct checker *checker, const struct qp *qp, const struct packet *packet)
{
	const bool is_one_sided = packet->type == PACKET_WRITE || packet->type >= PACKET_READ;

	if (packet->type == PACKET_READ_RESPONSE || packet->type == PACKET_ATOMIC_RESPONSE)
		check_buffers_up_to(checker, qp, qp->requester.next);
	/* An empty Read or Write is an RTR, or a nudge. */
	if (packet->type > PACKET_COMPARE_SWAP ||
	    (is_one_sided && packet->type <= PACKET_READ && packet->len == 0))
		return;
	checker->has_had_message = true;
	/* It may be the answer by which the program knows that its own message has arrived. */
	check_buffers_up_to(checker, qp, qp->requester.next);
	if (is_one_sided)
		check_peers_access(qp, packet);
	if (packet->type >= PACKET_READ && qp->rules == RULES_INFINIBAND &&
	    qp->attr.max_dest_rd_atomic == 0)
		find(MISTAKE_ZERO_READ_DEPTH, marks_place(packet->key), subject_of_qp(qp),
		     "the peer's %s comes to a QP whose max_dest_rd_atomic is 0",
		     describe_packet(packet).text);
}

void check_lack_of_receive(const struct checker *checker, const struct qp *qp, bool is_here)
{
	if (is_here && qp->rules == RULES_IWARP)
		find(MISTAKE_LATE_RECEIVE, checker->receives_place, subject_of_qp(qp),
		     "the peer's Send has come before its receive; an iWARP card would end the "
		     "connection");
	if (is_here || qp->attr.rnr_retry > 0)
		return;

	const struct wqe *const wqe = wq_at(&qp->sq, qp->requester.next);
	find(MISTAKE_LATE_RECEIVE, ledger_at(checker->ledger, qp->requester.next)->place,
	     subject_of_request(qp, wqe->wr_id),
	     "%s has come before the peer's receive, and with rnr_retry 0 a card would fail it",
	     describe_wqe(wqe).text);
}

static void check_for_key(const struct qp *qp, const struct wq *wq, uint64_t first, uint32_t key)
{
	for (uint64_t index = first; index < wq->wqes.tail; index++) {
		const struct wqe *const wqe = wq_at(wq, index);

		FOR_EACH_BUFFER(sge, wqe) {
			if (sge->lkey == key)
				find(MISTAKE_EARLY_DEREGISTRATION, place_of_call(),
				     subject_of_request(qp, wqe->wr_id),
				     "the region with lkey 0x%x is deregistered while this %s is "
				     "outstanding",
				     key, describe_wqe(wqe).text);
		}
	}
}

/* A receive is in no danger once nothing more can come, and nor is work that will be flushed. */
void check_deregistration(const struct checker *checker, const struct qp *qp, uint32_t key)
{
	if (qp->state < QP_RTR || qp->state >= QP_CLOSING)
		return;
	check_for_key(qp, &qp->sq, MAX(checker->settled, checker->ledger->entries.head), key);
	check_for_key(qp, &qp->rq, qp->rq.wqes.head, key);
	if (qp->config.srq)
		check_for_key(qp, &qp->config.srq->wq, qp->config.srq->wq.wqes.head, key);
}
