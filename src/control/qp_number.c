/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/qp_number.h"

#include <stdlib.h>

#include "control/link.h"
#include "control/verbose.h"

static struct qp *qps;

static struct {
	uint32_t *firsts;
	size_t count;
	unsigned int generation; /* of the link that they are leased on */
	uint64_t cursor;         /* counts through all their numbers, round and round */
} blocks;

struct qp *qp_first(void)
{
	return qps;
}

struct qp *qp_by_number(uint32_t number)
{
	struct qp *qp;

	HASH_FIND(by_number, qps, &number, sizeof(number), qp);
	return qp;
}

/* Another client, such as our parent, may hold a block now. Its QPs then work only with rdma_cm. */
int qp_numbers_renew(void)
{
	const int error = link_open();
	size_t kept = 0;

	if (error || blocks.generation == link_generation())
		return error;
	for (size_t i = 0; i < blocks.count; i++) {
		if (iwcm_lease_qp_numbers(link_channel(), &blocks.firsts[i]) == 0)
			blocks.firsts[kept++] = blocks.firsts[i];
	}
	blocks.count = kept;
	blocks.generation = link_generation();
	return 0;
}

static int add_block(void)
{
	uint32_t *const firsts = reallocarray(blocks.firsts, blocks.count + 1, sizeof(*firsts));

	if (!firsts)
		return -ENOMEM;
	blocks.firsts = firsts;
	firsts[blocks.count] = 0;
	if (iwcm_lease_qp_numbers(link_channel(), &firsts[blocks.count]) != 0)
		return errno == ENOSPC ? -ENOMEM : -errno;
	blocks.cursor = blocks.count++ * IWCM_QP_LEASE_LEN;
	return 0;
}

int qp_number_give(struct qp *qp)
{
	int error = qp_numbers_renew();

	if (error)
		return error;
	/* Keep half of the numbers free, so that one is found quickly and none is reused soon. */
	while (!error && HASH_CNT(by_number, qps) >= blocks.count * IWCM_QP_LEASE_LEN / 2)
		error = add_block();
	verbose_limit("cannot make a QP", -error, IWCM_REASON_TOO_MANY_LEASES);
	if (error)
		return error;
	do {
		const uint64_t next = blocks.cursor++;

		qp->verbs.qp_num = blocks.firsts[next / IWCM_QP_LEASE_LEN % blocks.count] +
		                   (uint32_t)(next % IWCM_QP_LEASE_LEN);
	} while (qp_by_number(qp->verbs.qp_num));
	qp->verbs.handle = qp->verbs.qp_num;
	HASH_ADD(by_number, qps, verbs.qp_num, sizeof(uint32_t), qp);
	return HASH_ADDED(qp->by_number) ? 0 : -ENOMEM;
}

void qp_number_take_back(struct qp *qp)
{
	HASH_DELETE(by_number, qps, qp);
}
