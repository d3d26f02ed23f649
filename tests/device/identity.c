/* SPDX-License-Identifier: BSD-2-Clause */
/* What the device says of itself in each personality. */
#include <errno.h>
#include <net/if.h>
#include <stdlib.h>

#include "common/clock.h"
#include "support/device.h"

static const struct personality {
	const char *name; /* or NULL */
	enum ibv_node_type node;
	enum ibv_transport_type transport;
	enum ibv_gid_type gid_type;
	uint32_t port_flags;
} personalities[] = {
	{ NULL, IBV_NODE_RNIC, IBV_TRANSPORT_IWARP, IBV_GID_TYPE_IB, IBV_PORT_CM_SUP },
	{ "iwarp", IBV_NODE_RNIC, IBV_TRANSPORT_IWARP, IBV_GID_TYPE_IB, IBV_PORT_CM_SUP },
	{ "roce", IBV_NODE_CA, IBV_TRANSPORT_IB, IBV_GID_TYPE_ROCE_V2,
	  IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS },
};

static struct ibv_context *open_as(const struct personality *personality)
{
	if (personality->name)
		setenv("IWCM_AS", personality->name, true);
	else
		unsetenv("IWCM_AS");
	return open_domain()->context;
}

START_TEST(the_device_and_its_port_are_of_the_kind_asked_for)
{
	const struct personality *const expected = &personalities[_i];
	struct ibv_context *const context = open_as(expected);
	struct ibv_port_attr port;
	struct ibv_gid_entry entry;
	char interface[IF_NAMESIZE];

	ck_assert_int_eq(context->device->node_type, expected->node);
	ck_assert_int_eq(context->device->transport_type, expected->transport);
	ck_assert_str_eq(context->device->dev_name, "uverbs0");
	ck_assert_str_eq(context->device->dev_path, "/sys/class/infiniband_verbs/uverbs0");
	ck_assert_str_eq(context->device->ibdev_path, "/sys/class/infiniband/iwcm0");
	ck_assert_int_eq(ibv_query_port(context, 1, &port), 0);
	ck_assert_int_eq(port.link_layer, IBV_LINK_LAYER_ETHERNET);
	ck_assert_uint_eq(port.port_cap_flags, expected->port_flags);
	ck_assert_int_eq(ibv_query_gid_ex(context, 1, 0, &entry, 0), 0);
	ck_assert_uint_eq(entry.gid_type, expected->gid_type);
	ck_assert_ptr_nonnull(if_indextoname(entry.ndev_ifindex, interface));
}

START_TEST(it_offers_handles_windows_and_timestamps)
{
	const uint32_t windows = IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
	struct ibv_device_attr_ex attr;

	ck_assert_int_eq(ibv_query_device_ex(open_as(&personalities[_i]), NULL, &attr), 0);
	ck_assert_int_gt(attr.orig_attr.max_ah, 0);
	ck_assert_int_gt(attr.orig_attr.max_mw, 0);
	ck_assert_uint_eq(attr.orig_attr.device_cap_flags & windows, windows);
	ck_assert_uint_eq(attr.completion_timestamp_mask, UINT64_MAX);
	ck_assert_uint_eq(attr.hca_core_clock, 1000000);
}

START_TEST(its_clock_is_the_monotonic_one)
{
	struct ibv_context *const context = open_domain()->context;
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };
	const uint64_t before = clock_now_ns();

	ck_assert_int_eq(ibv_query_rt_values_ex(context, &values), 0);

	const uint64_t ticks =
		(uint64_t)values.raw_clock.tv_sec * NS_PER_S + (uint64_t)values.raw_clock.tv_nsec;
	ck_assert_uint_eq(values.comp_mask, IBV_VALUES_MASK_RAW_CLOCK);
	ck_assert_uint_ge(ticks, before);
	ck_assert_uint_le(ticks, clock_now_ns());
	values.comp_mask = IBV_VALUES_MASK_RESERVED;
	ck_assert_int_eq(ibv_query_rt_values_ex(context, &values), EINVAL);
}

START_TEST(an_empty_slot_differs_from_one_beyond_the_table)
{
	struct ibv_context *const context = open_as(&personalities[_i]);
	struct ibv_port_attr port;
	struct ibv_gid_entry entry;
	union ibv_gid gid = { .raw = { 1 } };

	ck_assert_int_eq(ibv_query_port(context, 1, &port), 0);
	ck_assert_int_eq(ibv_query_gid(context, 1, port.gid_tbl_len - 1, &gid), 0);
	assert_bytes(&gid, sizeof(gid), "Z*16");
	ck_assert_int_eq(ibv_query_gid_ex(context, 1, port.gid_tbl_len - 1, &entry, 0), ENODATA);
	ck_assert_int_eq(ibv_query_gid(context, 1, port.gid_tbl_len, &gid), -1);
	ck_assert_int_eq(ibv_query_gid(context, 1, -1, &gid), -1);
	ck_assert_int_eq(ibv_query_gid(context, 2, 0, &gid), -1);
	ck_assert_int_eq(ibv_query_gid_ex(context, 1, port.gid_tbl_len, &entry, 0), EINVAL);
	ck_assert_int_eq(ibv_query_gid_table(context, &entry, 0, 0), -EINVAL);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	add_table_test(tests, the_device_and_its_port_are_of_the_kind_asked_for, personalities);
	add_table_test(tests, it_offers_handles_windows_and_timestamps, personalities);
	tcase_add_test(tests, its_clock_is_the_monotonic_one);
	add_table_test(tests, an_empty_slot_differs_from_one_beyond_the_table, personalities);
}
