/* SPDX-License-Identifier: BSD-2-Clause */
#include "tap/words.h"

#include <inttypes.h>

struct subject subject_of_qp(const struct qp *qp)
{
	return (struct subject){ .id_number = qp->label.id_number, .qp_num = qp->number };
}

struct subject subject_of_request(const struct qp *qp, uint64_t wr_id)
{
	return (struct subject){ qp->label.id_number, qp->number, true, wr_id };
}

struct flag {
	unsigned int bit;
	const char *name;
};

#define FLAG(name)                                                                                 \
	{                                                                                          \
		name, #name                                                                        \
	}

struct phrase attribute_names(int mask)
{
	static const struct flag flags[] = {
		FLAG(IBV_QP_STATE),         FLAG(IBV_QP_ACCESS_FLAGS),
		FLAG(IBV_QP_PKEY_INDEX),    FLAG(IBV_QP_PORT),
		FLAG(IBV_QP_QKEY),          FLAG(IBV_QP_AV),
		FLAG(IBV_QP_PATH_MTU),      FLAG(IBV_QP_TIMEOUT),
		FLAG(IBV_QP_RETRY_CNT),     FLAG(IBV_QP_RNR_RETRY),
		FLAG(IBV_QP_RQ_PSN),        FLAG(IBV_QP_MAX_QP_RD_ATOMIC),
		FLAG(IBV_QP_MIN_RNR_TIMER), FLAG(IBV_QP_SQ_PSN),
		FLAG(IBV_QP_DEST_QPN),      FLAG(IBV_QP_MAX_DEST_RD_ATOMIC),
	};
	struct phrase names = { "" };

	for (size_t i = 0; i < ARRAY_LEN(flags); i++) {
		if ((unsigned int)mask & flags[i].bit)
			names = phrase("%s%s%s", names.text, *names.text ? " | " : "",
			               flags[i].name);
	}
	return names;
}

const char *access_name(unsigned int access)
{
	static const struct flag flags[] = {
		FLAG(IBV_ACCESS_LOCAL_WRITE), FLAG(IBV_ACCESS_REMOTE_WRITE),
		FLAG(IBV_ACCESS_REMOTE_READ), FLAG(IBV_ACCESS_REMOTE_ATOMIC),
		FLAG(IBV_ACCESS_MW_BIND),
	};

	for (size_t i = 0; i < ARRAY_LEN(flags); i++) {
		if (access & flags[i].bit)
			return flags[i].name;
	}
	return "no right";
}

static struct phrase describe_access(const char *name, uint32_t len, uint64_t address, uint32_t key)
{
	return phrase("%s of %u bytes at 0x%" PRIx64 " with key 0x%x", name, len, address, key);
}

struct phrase describe_wqe(const struct wqe *wqe)
{
	if (wqe_is_receive(wqe))
		return phrase("receive of up to %u bytes", wqe->len);
	switch (wqe->opcode) {
	case IBV_WC_SEND:
		return phrase("Send of %u bytes", wqe->len);
	case IBV_WC_LOCAL_INV:
		return phrase("invalidation of key 0x%x", wqe->rkey);
	case IBV_WC_BIND_MW:
		return phrase("bind of key 0x%x to %" PRIu64 " bytes at 0x%" PRIx64, wqe->rkey,
		              wqe->bind.len, wqe->bind.address);
	default:
		return describe_access(opcode_name(wqe->opcode), wqe->len, wqe->remote_address,
		                       wqe->rkey);
	}
}

struct phrase describe_packet(const struct packet *packet)
{
	switch (packet->type) {
	case PACKET_SEND:
		return phrase("Send of %s%" PRIu64 " bytes", packet->last ? "" : "more than ",
		              packet->offset + packet->len);
	case PACKET_WRITE:
		return describe_access("Write", packet->len, packet->address, packet->key);
	case PACKET_READ:
		return describe_access("Read", packet->len, packet->address, packet->key);
	case PACKET_IMMEDIATE:
		return phrase("immediate data");
	default:
		return describe_access(packet->type == PACKET_FETCH_ADD ? "fetch-and-add"
		                                                        : "compare-and-swap",
		                       ATOMIC_LEN, packet->address, packet->key);
	}
}
