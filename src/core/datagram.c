/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/datagram.h"

#include <netinet/ip.h>
#include <string.h>

#include "core/roles.h"

enum {
	OWN_QKEY_BIT = 31, /* set in a request, it stands for the QP's own Q_Key */
	IPV4_AT = GRH_LEN - sizeof(struct iphdr),
	MAPPED_IPV4_WORD = 3,
	IPV6_VERSION_NUMBER = 6,
	VERSION_SHIFT = 28,
	CLASS_SHIFT = 20,
	/* What RoCE v2 puts round a payload: UDP, BTH, DETH and the invariant CRC. */
	ROCE_OVERHEAD = 8 + 12 + 8 + 4,
	/* Cards give the kind of header in a completion's sl, and UCX reads it there. */
	HEADER_IPV6 = 1,
	HEADER_IPV4 = 2,
};

const struct destination *qp_next_destination(const struct qp *qp)
{
	return qp_has_unsent_work(qp) ? &wq_at(&qp->sq, qp->requester.next)->destination : NULL;
}

bool qp_next_datagram(struct qp *qp, struct datagram *datagram, struct payload *payload)
{
	struct wqe *const wqe = wq_at(&qp->sq, qp->requester.next);
	const bool fits = wqe->len <= DATAGRAM_MAX_LEN;

	payload_clear(payload);
	if (IS_TAPPED(qp) && !steer_next_datagram(qp))
		return false;
	if (!fits || !buffers_gather(&qp->config.keys, wqe, wqe->len, payload)) {
		wqe->failure = fits ? IBV_WC_LOC_PROT_ERR : IBV_WC_LOC_LEN_ERR;
		qp_flush(qp);
		return false;
	}
	*datagram = (struct datagram){
		.qkey = wqe->rkey >> OWN_QKEY_BIT ? qp->attr.qkey : wqe->rkey,
		.immediate = wqe->value,
		.has_immediate = wqe->with == WITH_IMMEDIATE,
		.solicited = wqe->solicited,
		.traffic_class = wqe->destination.traffic_class,
		.hop_limit = wqe->destination.hop_limit,
		.len = wqe->len,
	};
	wqe->state = WQE_SENT;
	qp->requester.next++;
	return true;
}

static uint16_t ip_checksum(const struct iphdr *header)
{
	uint16_t words[sizeof(*header) / sizeof(uint16_t)];
	uint32_t sum = 0;

	memcpy(words, header, sizeof(words));
	for (size_t i = 0; i < ARRAY_LEN(words); i++)
		sum += words[i];
	return (uint16_t) ~((sum - 1) % UINT16_MAX + 1);
}

/* As in RoCE v2: zeros, and then the IP header. */
static void encode_ipv4(const struct origin *origin, const struct datagram *datagram,
                        struct ibv_grh *grh)
{
	struct iphdr header = {
		.version = IPVERSION,
		.ihl = sizeof(header) / sizeof(uint32_t),
		.tos = datagram->traffic_class,
		.tot_len = htons((uint16_t)(sizeof(header) + ROCE_OVERHEAD + datagram->len)),
		.frag_off = htons(IP_DF),
		.ttl = datagram->hop_limit,
		.protocol = IPPROTO_UDP,
		.saddr = origin->source.s6_addr32[MAPPED_IPV4_WORD],
		.daddr = origin->destination.s6_addr32[MAPPED_IPV4_WORD],
	};

	header.check = ip_checksum(&header);
	memset(grh, 0, IPV4_AT);
	memcpy((uint8_t *)grh + IPV4_AT, &header, sizeof(header));
}

static void encode_ipv6(const struct origin *origin, const struct datagram *datagram,
                        struct ibv_grh *grh)
{
	grh->version_tclass_flow = htonl((uint32_t)IPV6_VERSION_NUMBER << VERSION_SHIFT |
	                                 (uint32_t)datagram->traffic_class << CLASS_SHIFT);
	grh->paylen = htons((uint16_t)(ROCE_OVERHEAD + datagram->len));
	grh->next_hdr = IPPROTO_UDP;
	grh->hop_limit = datagram->hop_limit;
	memcpy(grh->sgid.raw, &origin->source, sizeof(grh->sgid.raw));
	memcpy(grh->dgid.raw, &origin->destination, sizeof(grh->dgid.raw));
}

static struct in6_addr mapped(uint32_t ipv4)
{
	return (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(UINT16_MAX), ipv4 } };
}

bool grh_decode(const struct ibv_grh *grh, struct origin *origin, uint8_t *traffic_class)
{
	struct ibv_grh ipv6;
	struct iphdr ipv4;

	memcpy(&ipv6, (const uint8_t *)grh, sizeof(ipv6)); /* it need not be aligned */
	memcpy(&ipv4, (const uint8_t *)&ipv6 + IPV4_AT, sizeof(ipv4));
	if (ntohl(ipv6.version_tclass_flow) >> VERSION_SHIFT == IPV6_VERSION_NUMBER) {
		memcpy(&origin->source, ipv6.sgid.raw, sizeof(origin->source));
		memcpy(&origin->destination, ipv6.dgid.raw, sizeof(origin->destination));
		*traffic_class = (uint8_t)(ntohl(ipv6.version_tclass_flow) >> CLASS_SHIFT);
		return true;
	}
	origin->source = mapped(ipv4.saddr);
	origin->destination = mapped(ipv4.daddr);
	*traffic_class = ipv4.tos;
	return ipv4.version == IPVERSION;
}

static enum ibv_wc_status place(struct qp *qp, struct wqe *wqe, const struct origin *origin,
                                const struct datagram *datagram)
{
	struct ibv_grh grh;

	if (wqe->len < GRH_LEN + datagram->len)
		return IBV_WC_LOC_LEN_ERR;
	(IN6_IS_ADDR_V4MAPPED(&origin->source) ? encode_ipv4 : encode_ipv6)(origin, datagram, &grh);
	return buffers_scatter(&qp->receive_keys, wqe, (const uint8_t *)&grh, GRH_LEN) &&
	                       buffers_scatter(&qp->receive_keys, wqe, datagram->bytes,
	                                       datagram->len)
	               ? IBV_WC_SUCCESS
	               : IBV_WC_LOC_PROT_ERR;
}

/* Returns false if the CQ has overflowed. */
static bool complete(struct qp *qp, const struct origin *origin, const struct datagram *datagram)
{
	struct ibv_wc *const wc = qp_complete_receive(qp, datagram->solicited);

	if (!wc)
		return false;
	wc->src_qp = origin->qp_num;
	wc->sl = IN6_IS_ADDR_V4MAPPED(&origin->source) ? HEADER_IPV4 : HEADER_IPV6;
	wc->wc_flags = IBV_WC_GRH | (datagram->has_immediate ? IBV_WC_WITH_IMM : 0U);
	wc->imm_data = datagram->has_immediate ? htonl(datagram->immediate) : 0;
	return true;
}

static SLOW_PATH enum datagram_fate drop(struct qp *qp, const struct origin *origin,
                                         const struct datagram *datagram)
{
	TAP(qp, dropped_datagram, origin, datagram);
	return DATAGRAM_DROPPED;
}

enum datagram_fate qp_receive_datagram(struct qp *qp, const struct origin *origin,
                                       const struct datagram *datagram, bool may_wait)
{
	if (qp->state < QP_RTR || qp->state == QP_ERROR || datagram->qkey != qp->attr.qkey ||
	    datagram->len > DATAGRAM_MAX_LEN || TAP_SAYS(qp, is_stalled))
		return drop(qp, origin, datagram);

	struct wqe *const wqe = responder_next_receive(qp);
	if (!wqe) {
		if (!responder_waits_for_receive(qp, may_wait))
			return drop(qp, origin, datagram);
		qp->responder.state = RESPONDER_AWAITS_RECEIVE;
		return DATAGRAM_WAITS;
	}
	if (IS_TAPPED(qp) && !steer_datagram_receive(qp, wqe))
		return DATAGRAM_DROPPED;

	const enum ibv_wc_status status = place(qp, wqe, origin, datagram);
	if (status != IBV_WC_SUCCESS)
		wqe->failure = status;
	else if (complete(qp, origin, datagram))
		return DATAGRAM_PLACED;
	qp_flush(qp);
	return DATAGRAM_DROPPED;
}
