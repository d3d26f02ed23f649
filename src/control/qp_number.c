/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/qp_number.h"

#include <stdlib.h>

#include "control/link.h"
#include "control/verbose.h"

static struct numbered_endpoint *qps;

static struct {
	uint32_t *firsts;
	size_t count;
	unsigned int generation; /* of the link that they are leased on */
	uint64_t cursor;         /* counts through all their numbers, round and round */
} blocks;

struct endpoint *qp_number_find(uint32_t number)
{
	struct numbered_endpoint *qp;

	HASH_FIND(hh, qps, &number, sizeof(number), qp);
	return qp ? &qp->endpoint : NULL;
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

int qp_number_give(struct numbered_endpoint *qp)
{
	int error = qp_numbers_renew();

	if (error)
		return error;
	/* Keep half of the numbers free, so that one is found quickly and none is reused soon. */
	while (!error && HASH_CNT(hh, qps) >= blocks.count * IWCM_QP_LEASE_LEN / 2)
		error = add_block();
	verbose_limit("cannot make a QP", -error, IWCM_REASON_TOO_MANY_LEASES);
	if (error)
		return error;
	do {
		const uint64_t next = blocks.cursor++;

		qp->endpoint.qp.number = blocks.firsts[next / IWCM_QP_LEASE_LEN % blocks.count] +
		                         (uint32_t)(next % IWCM_QP_LEASE_LEN);
	} while (qp_number_find(qp->endpoint.qp.number));
	HASH_ADD(hh, qps, endpoint.qp.number, sizeof(uint32_t), qp);
	return HASH_ADDED(qp->hh) ? 0 : -ENOMEM;
}

void qp_number_take_back(struct numbered_endpoint *qp)
{
	HASH_DELETE(hh, qps, qp);
}
