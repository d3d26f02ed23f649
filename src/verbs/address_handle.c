/* SPDX-License-Identifier: BSD-2-Clause */
/* Address handles, which say where a UD QP's datagram goes. Making one dials nobody. */
#include <string.h>

#include "control/gids.h"
#include "control/route.h"
#include "control/verbose.h"
#include "core/datagram.h"
#include "verbs/memory.h"

static int check(const struct ibv_ah_attr *attr, struct route *route)
{
	const int error = attr->port_num == DEVICE_PORT ? route_from(attr, route) : EINVAL;

	if (error || !IN6_IS_ADDR_MULTICAST(&route->destination))
		return error;
	verbose_unsupported("multicast");
	return EOPNOTSUPP;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	if (MEET_TOOLS(IWCM_CALL_CREATE_AH))
		return NULL;

	struct route route;
	const int error = check(attr, &route);

	if (error)
		return fail_null(error);

	struct address_handle *const handle = malloc(sizeof(*handle));
	if (!handle)
		return NULL;
	*handle = (struct address_handle){
		.verbs = { .context = pd->context, .pd = pd },
		.destination = { .gid = route.destination,
		                 .source_index = (uint8_t)gid_index_of(&route.source),
		                 .traffic_class = route.traffic_class,
		                 .hop_limit = attr->is_global ? attr->grh.hop_limit : 0 },
	};
	pd_hold(pd);
	return &handle->verbs;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	pd_release(ah->pd);
	free(CONTAINER_OF(ah, struct address_handle, verbs));
	return 0;
}

int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port_num, struct ibv_wc *wc,
                        struct ibv_grh *grh, struct ibv_ah_attr *ah_attr)
{
	struct origin origin;
	uint8_t traffic_class;

	*ah_attr = (struct ibv_ah_attr){ .port_num = port_num };
	if (!(wc->wc_flags & IBV_WC_GRH))
		return 0;

	const int index =
		grh_decode(grh, &origin, &traffic_class) ? gid_index_of(&origin.destination) : -1;
	if (index < 0) {
		errno = EINVAL;
		return -1;
	}
	ah_attr->is_global = true;
	ah_attr->grh = (struct ibv_global_route){ .sgid_index = (uint8_t)index,
		                                  .hop_limit = UINT8_MAX,
		                                  .traffic_class = traffic_class };
	memcpy(ah_attr->grh.dgid.raw, &origin.source, sizeof(origin.source));
	return 0;
}

struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh,
                                     uint8_t port_num)
{
	struct ibv_ah_attr attr;

	return ibv_init_ah_from_wc(pd->context, port_num, wc, grh, &attr) == 0
	               ? ibv_create_ah(pd, &attr)
	               : NULL;
}
