/* SPDX-License-Identifier: BSD-2-Clause */
/* Listing, opening and querying the device. */
#include "verbs/device.h"

#include <endian.h>
#include <fcntl.h>
#include <isa-l/crc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/syscalls.h"
#include "common/util.h"
#include "control/fork.h"
#include "events/async.h"
#include "verbs/cq.h"
#include "verbs/qp.h"
#include "verbs/srq.h"

#undef ibv_query_port

enum {
	PRIVATE_WORDS = 32,
	MAX_OBJECTS = 1 << 20,
	GUID_VENDOR_SHIFT = 40,
	PART_ID = 1, /* perftest turns features on by part id; this one is nobody's */
	WIDTH_4X = 2,
	SPEED_10_GBPS = 4,
	PHYS_STATE_LINK_UP = 5,
	BOOT_ID_LEN = 36,
	SYSFS_GID_TYPE_IB = 0,
};

/* Part of libibverbs's private interface, which ibv_devinfo uses. */
int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned int index,
                       int *type);

static struct {
	struct ibv_device device;
	/* Vendor libraries read behind a device to tell whether it is theirs. */
	void *zeros[PRIVATE_WORDS];
} iwcm0 = {
	.device = { .node_type = IBV_NODE_RNIC,
	            .transport_type = IBV_TRANSPORT_IWARP,
	            .name = "iwcm0",
	            .dev_name = "iwcm0",
	            .dev_path = "/sys/class/infiniband_verbs/iwcm0",
	            .ibdev_path = "/sys/class/infiniband/iwcm0" },
};

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	struct ibv_device **const list = calloc(2, sizeof(struct ibv_device *));

	if (list)
		list[0] = &iwcm0.device;
	if (num_devices)
		*num_devices = list ? 1 : 0;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

__be64 ibv_get_device_guid(struct ibv_device *device)
{
	return htobe64(DEVICE_GUID);
}

int ibv_get_device_index(struct ibv_device *device)
{
	return -1; /* the kernel has none for us */
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	*device_attr = (struct ibv_device_attr){
		.fw_ver = PACKAGE_VERSION,
		.node_guid = htobe64(DEVICE_GUID),
		.sys_image_guid = htobe64(DEVICE_GUID),
		.max_mr_size = UINT64_MAX,
		.page_size_cap = (uint64_t)sysconf(_SC_PAGESIZE),
		.vendor_id = DEVICE_GUID >> GUID_VENDOR_SHIFT,
		.vendor_part_id = PART_ID,
		.max_qp = MAX_OBJECTS,
		.max_qp_wr = DEVICE_MAX_WR,
		.max_sge = MAX_SGE,
		.max_sge_rd = MAX_SGE,
		.max_cq = MAX_OBJECTS,
		.max_cqe = DEVICE_MAX_CQE,
		.max_mr = REGION_MAX,
		.max_pd = MAX_OBJECTS,
		.max_qp_rd_atom = QP_MAX_READS,
		.max_res_rd_atom = QP_MAX_READS * MAX_OBJECTS,
		.max_qp_init_rd_atom = QP_MAX_READS,
		.atomic_cap = IBV_ATOMIC_HCA,
		.device_cap_flags = IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN,
		.max_srq = MAX_OBJECTS,
		.max_srq_wr = DEVICE_MAX_SRQ_WR,
		.max_srq_sge = MAX_SGE,
		.max_pkeys = 1,
		.phys_port_cnt = 1,
	};
	return 0;
}

/* The caller's struct may be older or newer than ours. */
static void copy_sized(void *to, size_t to_len, const void *from, size_t from_len)
{
	memset(to, 0, to_len);
	memcpy(to, from, MIN(to_len, from_len));
}

static int query_device_ex(struct ibv_context *context,
                           const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *attr, size_t len)
{
	struct ibv_device_attr_ex ours = { .phys_port_cnt_ex = 1 };

	ibv_query_device(context, &ours.orig_attr);
	copy_sized(attr, len, &ours, sizeof(ours));
	return 0;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
                      size_t len)
{
	static const struct ibv_port_attr ours = {
		.state = IBV_PORT_ACTIVE,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = IBV_MTU_4096,
		.gid_tbl_len = 1,
		.port_cap_flags = IBV_PORT_CM_SUP,
		.max_msg_sz = UINT32_MAX,
		.pkey_tbl_len = 1,
		.max_vl_num = 1,
		.active_width = WIDTH_4X,
		.active_speed = SPEED_10_GBPS,
		.phys_state = PHYS_STATE_LINK_UP,
		.link_layer = IBV_LINK_LAYER_ETHERNET,
	};

	if (port != DEVICE_PORT)
		return fail_code(EINVAL);
	copy_sized(attr, len, &ours, sizeof(ours));
	return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                   struct _compat_ibv_port_attr *port_attr)
{
	return query_port(context, port_num, (struct ibv_port_attr *)port_attr,
	                  offsetof(struct ibv_port_attr, flags));
}

/* Our one port has one GID and one partition key. Sets errno if it is not that. */
static bool is_our_entry(uint32_t port, uint32_t index)
{
	if (port == DEVICE_PORT && index == 0)
		return true;
	errno = EINVAL;
	return false;
}

static struct in6_addr loopback_gid(uint32_t host)
{
	const union iwcm_addr address = { .in = { .sin_family = AF_INET,
		                                  .sin_addr.s_addr =
		                                          htonl((INADDR_LOOPBACK & IN_CLASSA_NET) |
		                                                (host & IN_CLASSA_HOST)) } };

	return addr_as_v6(&address);
}

/* Returns 0 if it cannot be read. */
static uint32_t hash_boot_id(void)
{
	const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	uint8_t boot_id[BOOT_ID_LEN];

	if (fd < 0)
		return 0;

	const ssize_t len = sys_read(fd, boot_id, sizeof(boot_id));
	sys_close(fd);
	return len > 0 ? crc32_iscsi(boot_id, (int)len, 0) : 0;
}

/* A loopback address that differs from host to host, so that a peer elsewhere shows as such. */
static struct in6_addr own_gid(void)
{
	static _Atomic uint32_t host;

	if (host == 0)
		host = hash_boot_id();
	return loopback_gid(host != 0 ? host : INADDR_LOOPBACK);
}

bool device_is_here(const union ibv_gid *gid)
{
	const struct in6_addr here[] = { own_gid(), loopback_gid(INADDR_LOOPBACK), in6addr_loopback,
		                         in6addr_any };

	for (size_t i = 0; i < ARRAY_LEN(here); i++) {
		if (memcmp(gid->raw, &here[i], sizeof(gid->raw)) == 0)
			return true;
	}
	return false;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
	if (!is_our_entry(port_num, (uint32_t)index))
		return -1;

	const struct in6_addr ours = own_gid();
	memcpy(gid->raw, &ours, sizeof(gid->raw));
	return 0;
}

int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned int index, int *type)
{
	*type = SYSFS_GID_TYPE_IB;
	return is_our_entry(port_num, index) ? 0 : -1;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	struct ibv_gid_entry ours = { .port_num = DEVICE_PORT, .gid_type = IBV_GID_TYPE_IB };

	if (!is_our_entry(port_num, gid_index) || flags != 0)
		return fail_code(EINVAL);
	ibv_query_gid(context, DEVICE_PORT, 0, &ours.gid);
	copy_sized(entry, entry_size, &ours, sizeof(ours));
	return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
                             size_t max_entries, uint32_t flags, size_t entry_size)
{
	if (max_entries == 0 ||
	    _ibv_query_gid_ex(context, DEVICE_PORT, 0, entries, flags, entry_size) != 0)
		return -EINVAL;
	return 1;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
	if (!is_our_entry(port_num, (uint32_t)index))
		return -1;
	*pkey = htobe16(DEVICE_PKEY);
	return 0;
}

int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num, __be16 pkey)
{
	return is_our_entry(port_num, pkey == htobe16(DEVICE_PKEY) ? 0 : 1) ? 0 : -1;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	fork_prepare();
	own_gid(); /* while /proc is within reach, and there is a descriptor to read it with */

	struct verbs_context *const verbs = context_new();
	if (!verbs)
		return NULL;
	verbs->sz = sizeof(*verbs);
	verbs->query_port = query_port;
	verbs->query_device_ex = query_device_ex;
	verbs->create_cq_ex = verbs_create_cq_ex;
	verbs->create_qp_ex = verbs_create_qp_ex;
	verbs->context = (struct ibv_context){
		.device = device,
		.ops = { .poll_cq = verbs_poll_cq,
		         .req_notify_cq = verbs_req_notify_cq,
		         .post_send = verbs_post_send,
		         .post_recv = verbs_post_recv,
		         .post_srq_recv = verbs_post_srq_recv },
		.cmd_fd = verbs->context.async_fd, /* it takes no commands, but programs copy it */
		.async_fd = verbs->context.async_fd,
		.num_comp_vectors = 1,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.abi_compat = __VERBS_ABI_IS_EXTENDED, // NOLINT(performance-no-int-to-ptr)
	};
	return &verbs->context;
}
