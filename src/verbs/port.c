/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/port.h"

#include <endian.h>

#include "control/gids.h"
#include "control/personality.h"
#include "control/port_watch.h"
#include "verbs/device.h"

#undef ibv_query_port

enum {
	WIDTH_4X = 2,
	SPEED_10_GBPS = 4,
	PHYS_STATE_DISABLED = 3,
	PHYS_STATE_LINK_UP = 5,
	PKEY_TABLE_LEN = 1,
};

enum sysfs_gid_type {
	SYSFS_GID_TYPE_IB,
	SYSFS_GID_TYPE_ROCE_V2,
};

/* Part of libibverbs's private interface, which ibv_devinfo uses. */
int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned int index,
                       enum sysfs_gid_type *type);

struct ibv_port_attr port_attributes(void)
{
	const bool is_active = port_is_active();

	return (struct ibv_port_attr){
		.state = is_active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = IBV_MTU_4096,
		.gid_tbl_len = GID_TABLE_LEN,
		.port_cap_flags = IBV_PORT_CM_SUP | (device_is_roce() ? IBV_PORT_IP_BASED_GIDS : 0),
		.max_msg_sz = UINT32_MAX,
		.pkey_tbl_len = PKEY_TABLE_LEN,
		.max_vl_num = 1,
		.active_width = WIDTH_4X,
		.active_speed = SPEED_10_GBPS,
		.phys_state = is_active ? PHYS_STATE_LINK_UP : PHYS_STATE_DISABLED,
		.link_layer = IBV_LINK_LAYER_ETHERNET,
	};
}

int verbs_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
                     size_t len)
{
	const struct ibv_port_attr ours = port_attributes();

	if (MEET_TOOLS(IWCM_CALL_QUERY_PORT))
		return errno;
	if (port != DEVICE_PORT)
		return fail_code(EINVAL);
	copy_sized(attr, len, &ours, sizeof(ours));
	return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                   struct _compat_ibv_port_attr *port_attr)
{
	return verbs_query_port(context, port_num, (struct ibv_port_attr *)port_attr,
	                        offsetof(struct ibv_port_attr, flags));
}

/* Sets errno if our port has no such slot. */
static bool is_our_slot(uint32_t port, uint32_t index, uint32_t table_len)
{
	if (port == DEVICE_PORT && index < table_len)
		return true;
	errno = EINVAL;
	return false;
}

/* An empty slot gives zeros. An error would end a program's search of the table. */
int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
	struct in6_addr address;

	if (!is_our_slot(port_num, (uint32_t)index, GID_TABLE_LEN))
		return -1;
	gid_at((unsigned int)index, &address);
	memcpy(gid->raw, &address, sizeof(gid->raw));
	return 0;
}

int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned int index,
                       enum sysfs_gid_type *type)
{
	if (!is_our_slot(port_num, index, GID_TABLE_LEN))
		return -1;
	*type = device_is_roce() && index < gid_table()->count ? SYSFS_GID_TYPE_ROCE_V2
	                                                       : SYSFS_GID_TYPE_IB;
	return 0;
}

static void describe_gid(const struct gid_table *table, uint32_t index, void *entry, size_t len)
{
	struct ibv_gid_entry ours = {
		.gid_index = index,
		.port_num = DEVICE_PORT,
		.gid_type = device_is_roce() ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB,
		.ndev_ifindex = table->entries[index].interface,
	};

	memcpy(ours.gid.raw, &table->entries[index].address, sizeof(ours.gid.raw));
	copy_sized(entry, len, &ours, sizeof(ours));
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	const struct gid_table *const table = gid_table();

	if (!is_our_slot(port_num, gid_index, GID_TABLE_LEN) || flags != 0)
		return fail_code(EINVAL);
	if (gid_index >= table->count)
		return fail_code(ENODATA);
	describe_gid(table, gid_index, entry, entry_size);
	return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
                             size_t max_entries, uint32_t flags, size_t entry_size)
{
	const struct gid_table *const table = gid_table();

	if (max_entries < table->count || flags != 0)
		return -fail_code(EINVAL);
	for (uint32_t i = 0; i < table->count; i++)
		describe_gid(table, i, (uint8_t *)entries + i * entry_size, entry_size);
	return table->count;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
	if (!is_our_slot(port_num, (uint32_t)index, PKEY_TABLE_LEN))
		return -1;
	*pkey = htobe16(DEVICE_PKEY);
	return 0;
}

int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num, __be16 pkey)
{
	const uint32_t index = pkey == htobe16(DEVICE_PKEY) ? 0 : PKEY_TABLE_LEN;

	return is_our_slot(port_num, index, PKEY_TABLE_LEN) ? 0 : -1;
}
