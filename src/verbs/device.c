/* SPDX-License-Identifier: BSD-2-Clause */
/* Listing, opening and querying the device. */
#include "verbs/device.h"

#include <endian.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/util.h"
#include "control/fork.h"
#include "control/gids.h"
#include "control/link.h"
#include "control/personality.h"
#include "control/port_watch.h"
#include "control/verbose.h"
#include "events/async.h"
#include "verbs/cq.h"
#include "verbs/memory.h"
#include "verbs/port.h"
#include "verbs/qp.h"
#include "verbs/srq.h"

enum {
	PRIVATE_WORDS = 32,
	MAX_OBJECTS = 1 << 20,
	GUID_VENDOR_SHIFT = 40,
	PART_ID = 1,         /* perftest turns features on by part id; this one is nobody's */
	CLOCK_KHZ = 1000000, /* a tick is a nanosecond of CLOCK_MONOTONIC */
};

struct padded_device {
	struct ibv_device device;
	/* Vendor libraries read behind a device to tell whether it is theirs. */
	void *zeros[PRIVATE_WORDS];
};

#define DEVICE_AS(node, transport)                                                                 \
	{                                                                                          \
		.node_type = (node), .transport_type = (transport), .name = DEVICE_NAME,           \
		.dev_name = DEVICE_VERBS_NAME, .dev_path = DEVICE_VERBS_PATH,                      \
		.ibdev_path = DEVICE_PATH                                                          \
	}

static struct padded_device as_iwarp = { .device = DEVICE_AS(IBV_NODE_RNIC, IBV_TRANSPORT_IWARP) };
static struct padded_device as_roce = { .device = DEVICE_AS(IBV_NODE_CA, IBV_TRANSPORT_IB) };

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	gids_refresh();

	struct ibv_device **const list = calloc(2, sizeof(struct ibv_device *));
	if (list)
		list[0] = device_is_roce() ? &as_roce.device : &as_iwarp.device;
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
	if (MEET_TOOLS(IWCM_CALL_QUERY_DEVICE))
		return errno;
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
		.device_cap_flags = IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |
		                    IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B,
		.max_mw = WINDOW_MAX,
		.max_ah = MAX_OBJECTS,
		.max_srq = MAX_OBJECTS,
		.max_srq_wr = DEVICE_MAX_SRQ_WR,
		.max_srq_sge = MAX_SGE,
		.max_pkeys = 1,
		.phys_port_cnt = 1,
	};
	return 0;
}

static int query_device_ex(struct ibv_context *context,
                           const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *attr, size_t len)
{
	struct ibv_device_attr_ex ours = { .completion_timestamp_mask = UINT64_MAX,
		                           .hca_core_clock = CLOCK_KHZ,
		                           .phys_port_cnt_ex = 1 };

	if (ibv_query_device(context, &ours.orig_attr) != 0)
		return errno;
	ours.device_cap_flags_ex = ours.orig_attr.device_cap_flags;
	copy_sized(attr, len, &ours, sizeof(ours));
	return 0;
}

/* Cards put all their ticks in tv_nsec, and programs look only there. So do we, if they fit. */
static int query_rt_values(struct ibv_context *context, struct ibv_values_ex *values)
{
	const uint64_t ticks = clock_now_ns();
	const uint64_t seconds = ticks > LONG_MAX ? ticks / NS_PER_S : 0;

	if (values->comp_mask & ~(uint32_t)IBV_VALUES_MASK_RAW_CLOCK)
		return fail_code(EINVAL);
	if (values->comp_mask & IBV_VALUES_MASK_RAW_CLOCK)
		values->raw_clock =
			(struct timespec){ (time_t)seconds, (long)(ticks - seconds * NS_PER_S) };
	return 0;
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	verbose_unsupported("XRC");
	return fail_null(EOPNOTSUPP);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	fork_prepare();
	gids_refresh(); /* while there is a descriptor to do it with, and no sandbox forbids it */
	tools();
	link_open_for_faults();
	if (MEET_TOOLS(IWCM_CALL_OPEN_DEVICE))
		return NULL;

	struct verbs_context *const verbs = context_new();
	if (!verbs)
		return NULL;
	verbs->sz = sizeof(*verbs);
	verbs->query_port = verbs_query_port;
	verbs->query_device_ex = query_device_ex;
	verbs->query_rt_values = query_rt_values;
	verbs->open_xrcd = open_xrcd;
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
	memory_equip_context(verbs);
	port_watch_start();
	return &verbs->context;
}
