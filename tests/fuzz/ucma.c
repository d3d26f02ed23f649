/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Any command, in any order, to the device's stand-in for /dev/infiniband/rdma_cm. Only pointers
 * are always good. An input is a series of steps: an enum step, then the number of a channel or QP.
 */
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <rdma/rdma_user_cm.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fuzz/island.h"
#include "ucma/ucma.h"

enum {
	CHANNELS = 2,
	QPS = 4,
	IDS = 8,
	MAX_STEPS = 64,
	EVENT_WAIT_MS = 10,
	EVENT_CONNECT_REQUEST = 4,
	EVENT_TIMEWAIT_EXIT = 15,
};

enum step {
	/* The command, enum command_flags, the id, and the body as a chunk. Ids count from 0 as
	 * they are made. The body's QP number is 0 to 3, and its option's value stands for the
	 * pointer. */
	STEP_COMMAND,
	STEP_CLOSE,
	STEP_DESTROY_QP,
	STEP_MODIFY_QP, /* enum ibv_qp_state */
	STEP_COUNT,
};

enum command_flags {
	COMMAND_SHORT_RESPONSE = 1 << 0,
	COMMAND_NO_RESPONSE = 1 << 1,
	COMMAND_CUT_SHORT = 1 << 2, /* the header promises more than is written */
};

struct command {
	struct rdma_ucm_cmd_hdr header;
	union {
		struct rdma_ucm_connect connect;
		struct rdma_ucm_accept accept;
		struct rdma_ucm_set_option option;
		struct rdma_ucm_migrate_id migrate;
		uint8_t bytes[512];
	} body;
};

/* A response's pointer comes first in all but CREATE_ID. */
static const struct layout {
	size_t len;
	size_t id_at;
	size_t response_len;
	size_t response_at;
} layouts[UINT8_MAX + 1] = {
#define SIZE(type) sizeof(struct rdma_ucm_##type)
#define WITH_ID(type) .len = SIZE(type), .id_at = offsetof(struct rdma_ucm_##type, id)
#define NO_ID(type) .len = SIZE(type), .id_at = SIZE(type)
	[RDMA_USER_CM_CMD_CREATE_ID] = { NO_ID(create_id), SIZE(create_id_resp),
	                                 offsetof(struct rdma_ucm_create_id, response) },
	[RDMA_USER_CM_CMD_DESTROY_ID] = { WITH_ID(destroy_id), SIZE(destroy_id_resp) },
	[RDMA_USER_CM_CMD_BIND_IP] = { WITH_ID(bind_ip) },
	[RDMA_USER_CM_CMD_RESOLVE_IP] = { WITH_ID(resolve_ip) },
	[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = { WITH_ID(resolve_route) },
	[RDMA_USER_CM_CMD_QUERY_ROUTE] = { WITH_ID(query), SIZE(query_route_resp) },
	[RDMA_USER_CM_CMD_CONNECT] = { WITH_ID(connect) },
	[RDMA_USER_CM_CMD_LISTEN] = { WITH_ID(listen) },
	[RDMA_USER_CM_CMD_ACCEPT] = { WITH_ID(accept) },
	[RDMA_USER_CM_CMD_REJECT] = { WITH_ID(reject) },
	[RDMA_USER_CM_CMD_DISCONNECT] = { WITH_ID(disconnect) },
	[RDMA_USER_CM_CMD_INIT_QP_ATTR] = { WITH_ID(init_qp_attr),
	                                    sizeof(struct ib_uverbs_qp_attr) },
	[RDMA_USER_CM_CMD_GET_EVENT] = { NO_ID(get_event), SIZE(event_resp) },
	[RDMA_USER_CM_CMD_SET_OPTION] = { WITH_ID(set_option) },
	[RDMA_USER_CM_CMD_NOTIFY] = { WITH_ID(notify) },
	[RDMA_USER_CM_CMD_MIGRATE_ID] = { WITH_ID(migrate_id), SIZE(migrate_resp) },
};

static struct ibv_pd *domain;
static struct ibv_cq *cq;
static struct ibv_qp *qps[QPS];
static int channels[CHANNELS] = { -1, -1 };
static uint32_t ids[IDS];
static unsigned int id_count;
static unsigned int events_due; /* from the daemon, and so worth a short wait */

static int channel_at(uint32_t which)
{
	int *const fd = &channels[which % CHANNELS];

	if (*fd < 0) {
		*fd = open(UCMA_DEVICE, O_RDWR);
		require(*fd >= 0 && fcntl(*fd, F_SETFL, O_NONBLOCK) == 0);
	}
	return *fd;
}

static void close_channel(uint32_t which)
{
	int *const fd = &channels[which % CHANNELS];

	require(*fd < 0 || close(*fd) == 0);
	*fd = -1;
}

static struct ibv_qp *qp_at(uint32_t which)
{
	struct ibv_qp **const qp = &qps[which % QPS];
	struct ibv_qp_init_attr attributes = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};

	if (!*qp)
		*qp = ibv_create_qp(domain, &attributes);
	require(*qp);
	return *qp;
}

static void destroy_qp(uint32_t which)
{
	struct ibv_qp **const qp = &qps[which % QPS];

	require(!*qp || ibv_destroy_qp(*qp) == 0);
	*qp = NULL;
}

static void name_qp(struct rdma_ucm_conn_param *param)
{
	if (param->qp_num < QPS)
		param->qp_num = qp_at(param->qp_num)->qp_num;
}

/* Returns memory that the command points to, or NULL. */
static void *fill_in(struct command *command)
{
	struct rdma_ucm_set_option *const option = &command->body.option;
	void *value = NULL;

	if (command->header.cmd == RDMA_USER_CM_CMD_CONNECT) {
		name_qp(&command->body.connect.conn_param);
	} else if (command->header.cmd == RDMA_USER_CM_CMD_ACCEPT) {
		name_qp(&command->body.accept.conn_param);
	} else if (command->header.cmd == RDMA_USER_CM_CMD_MIGRATE_ID) {
		command->body.migrate.fd = channel_at(command->body.migrate.fd);
	} else if (command->header.cmd == RDMA_USER_CM_CMD_SET_OPTION) {
		value = exact_copy(&option->optval, MIN(option->optlen, sizeof(option->optval)));
		option->optval = (uintptr_t)value;
	}
	return value;
}

static void learn(uint32_t command, const void *response)
{
	const struct rdma_ucm_event_resp *const event = response;

	if (command == RDMA_USER_CM_CMD_CREATE_ID) {
		ids[id_count++ % IDS] = ((const struct rdma_ucm_create_id_resp *)response)->id;
	} else if (command == RDMA_USER_CM_CMD_GET_EVENT) {
		require(event->event <= EVENT_TIMEWAIT_EXIT && (int32_t)event->status <= 0);
		if (event->event == EVENT_CONNECT_REQUEST)
			ids[id_count++ % IDS] = event->id;
	} else if (command >= RDMA_USER_CM_CMD_CONNECT && command <= RDMA_USER_CM_CMD_DISCONNECT &&
	           command != RDMA_USER_CM_CMD_LISTEN) {
		events_due += 2;
	}
}

static void write_command(int fd, struct input *input)
{
	struct command command = { .header.cmd = take_u8(input) };
	const struct layout *const layout = &layouts[command.header.cmd];
	const uint8_t flags = take_u8(input);
	const uint32_t id = ids[take_u8(input) % IDS];
	struct input chunk = take_chunk(input);

	command.header.in = MIN(MAX(chunk.len, layout->len), sizeof(command.body));
	command.header.out = layout->response_len / (flags & COMMAND_SHORT_RESPONSE ? 2 : 1);
	take_into(&chunk, &command.body, sizeof(command.body));
	memcpy(command.body.bytes + layout->id_at, &id, sizeof(id));

	void *const response = calloc(1, MAX(command.header.out, 1));
	const uint64_t pointer = flags & COMMAND_NO_RESPONSE ? 0 : (uintptr_t)response;
	if (layout->response_len > 0)
		memcpy(command.body.bytes + layout->response_at, &pointer, sizeof(pointer));
	if (command.header.cmd == RDMA_USER_CM_CMD_GET_EVENT && events_due > 0) {
		events_due--;
		poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, EVENT_WAIT_MS);
	}

	void *const value = fill_in(&command);
	const size_t whole = sizeof(command.header) + command.header.in;
	const size_t len = flags & COMMAND_CUT_SHORT ? whole / 2 : whole;
	uint8_t *const bytes = exact_copy(&command, len);
	const ssize_t written = write(fd, bytes, len);
	require(written == -1 ? errno > 0 : (size_t)written == whole);
	if (written > 0 && !(flags & COMMAND_SHORT_RESPONSE))
		learn(command.header.cmd, response);
	free(bytes);
	free(value);
	free(response);
}

static void step(struct input *input)
{
	const enum step kind = take_u8(input) % STEP_COUNT;
	const uint8_t which = take_u8(input);

	if (kind == STEP_COMMAND)
		write_command(channel_at(which), input);
	else if (kind == STEP_CLOSE)
		close_channel(which);
	else if (kind == STEP_DESTROY_QP)
		destroy_qp(which);
	else
		ibv_modify_qp(qp_at(which),
		              &(struct ibv_qp_attr){ .qp_state = take_u8(input) % IBV_QPS_UNKNOWN },
		              IBV_QP_STATE);
}

/* The device and the daemon keep what they open for a link's first id. */
static void listen_once(void)
{
	struct {
		struct rdma_ucm_cmd_hdr header;
		struct rdma_ucm_create_id body;
	} create = { { RDMA_USER_CM_CMD_CREATE_ID, sizeof(create.body), sizeof(ids[0]) },
		     { .response = (uintptr_t)&ids[0], .ps = RDMA_PS_TCP } };
	const uint8_t listen[] = { RDMA_USER_CM_CMD_LISTEN };

	require(write(channel_at(0), &create, sizeof(create)) > 0);
	write_command(channel_at(0), &(struct input){ listen, sizeof(listen) });
	close_channel(0);
}

/* So does the CQ's engine, for its first connection. */
static void connect_once(void)
{
	struct ibv_qp *const qp = qp_at(0);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR,
		                    .path_mtu = IBV_MTU_1024,
		                    .dest_qp_num = qp->qp_num,
		                    .ah_attr = { .is_global = 1, .port_num = 1 } };

	require(ibv_query_gid(qp->context, 1, 0, &attr.ah_attr.grh.dgid) == 0);
	require(ibv_modify_qp(qp, &attr,
	                      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
	                              IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
	                              IBV_QP_MIN_RNR_TIMER) == 0);
	destroy_qp(0);
}

const char *fuzz_prepare(void)
{
	const char *const obstacle = island_enter();

	if (obstacle)
		return obstacle;

	struct ibv_device **const devices = ibv_get_device_list(NULL);
	require(devices && devices[0]);

	struct ibv_context *const context = ibv_open_device(devices[0]);
	require(context);
	ibv_free_device_list(devices);
	domain = ibv_alloc_pd(context);
	cq = ibv_create_cq(context, QPS, NULL, NULL, 0);
	require(domain && cq);
	listen_once();
	connect_once();
	island_mark();
	return NULL;
}

void fuzz_one(struct input input)
{
	memset(ids, 0, sizeof(ids));
	id_count = events_due = 0;
	for (int i = 0; i < MAX_STEPS && input.len > 0; i++)
		step(&input);
	for (uint32_t i = 0; i < CHANNELS; i++)
		close_channel(i);
	for (uint32_t i = 0; i < QPS; i++)
		destroy_qp(i);
	island_await_empty();
}
