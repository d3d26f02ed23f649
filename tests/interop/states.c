/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Makes every rdma_cm call on an id in every state, and prints how each went. It runs on any
 * device, so that ours can be compared with Linux's. Usage: states LOCAL-IPV4-ADDRESS [STATE]
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/util.h"

enum {
	PATIENCE_S = 60,
};

static struct sockaddr_in here = { .sin_family = AF_INET };
static struct sockaddr_in server;
static struct rdma_cm_id *listener;
static struct rdma_cm_id *active;
static struct rdma_cm_id *passive;

static void must(int result)
{
	if (result != 0)
		err(1, "on the way to the state");
}

static struct rdma_cm_id *await(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	must(rdma_get_cm_event(channel, &event));
	if (event->event != type)
		errx(1, "%s instead of %s", rdma_event_str(event->event), rdma_event_str(type));

	struct rdma_cm_id *const id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

static int create_qp(struct rdma_cm_id *id)
{
	return rdma_create_qp(
		id, NULL,
		&(struct ibv_qp_init_attr){ .cap = { 1, 1, 1, 1 }, .qp_type = IBV_QPT_RC });
}

/* The states */

static struct rdma_cm_id *fresh(void)
{
	struct rdma_cm_id *id;

	must(rdma_create_id(rdma_create_event_channel(), &id, NULL, RDMA_PS_TCP));
	return id;
}

static struct rdma_cm_id *bound_to_any(void)
{
	struct rdma_cm_id *const id = fresh();

	must(rdma_bind_addr(id, (void *)&(struct sockaddr_in){ .sin_family = AF_INET }));
	return id;
}

static struct rdma_cm_id *bound(void)
{
	struct rdma_cm_id *const id = fresh();

	must(rdma_bind_addr(id, (void *)&here));
	return id;
}

static struct rdma_cm_id *listening(void)
{
	return listener;
}

static struct rdma_cm_id *has_address(void)
{
	active = fresh();
	must(rdma_resolve_addr(active, NULL, (void *)&server, 10000));
	return await(active->channel, RDMA_CM_EVENT_ADDR_RESOLVED);
}

static struct rdma_cm_id *has_route(void)
{
	must(rdma_resolve_route(has_address(), 10000));
	await(active->channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
	must(create_qp(active));
	return active;
}

static struct rdma_cm_id *requested(void)
{
	must(rdma_connect(has_route(), NULL));
	passive = await(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	must(create_qp(passive));
	return passive;
}

static struct rdma_cm_id *connecting(void)
{
	requested();
	return active;
}

static struct rdma_cm_id *rejecter(void)
{
	must(rdma_reject(requested(), NULL, 0));
	await(active->channel, RDMA_CM_EVENT_REJECTED);
	return passive;
}

static struct rdma_cm_id *rejected(void)
{
	rejecter();
	return active;
}

static struct rdma_cm_id *accepter(void)
{
	must(rdma_accept(requested(), NULL));
	await(active->channel, RDMA_CM_EVENT_ESTABLISHED);
	return await(listener->channel, RDMA_CM_EVENT_ESTABLISHED);
}

static struct rdma_cm_id *connected(void)
{
	accepter();
	return active;
}

static struct rdma_cm_id *disconnected(void)
{
	must(rdma_disconnect(accepter()));
	return await(active->channel, RDMA_CM_EVENT_DISCONNECTED);
}

/* The calls */

static int call_bind(struct rdma_cm_id *id)
{
	return rdma_bind_addr(id, (void *)&here);
}

static int call_resolve_addr(struct rdma_cm_id *id)
{
	return rdma_resolve_addr(id, NULL, (void *)&server, 10000);
}

static int call_resolve_route(struct rdma_cm_id *id)
{
	return rdma_resolve_route(id, 10000);
}

static int call_listen(struct rdma_cm_id *id)
{
	return rdma_listen(id, 1);
}

static int call_connect(struct rdma_cm_id *id)
{
	return rdma_connect(id, &(struct rdma_conn_param){ 0 });
}

static int call_accept(struct rdma_cm_id *id)
{
	return rdma_accept(id, &(struct rdma_conn_param){ 0 });
}

static int call_reject(struct rdma_cm_id *id)
{
	return rdma_reject(id, NULL, 0);
}

static int call_notify(struct rdma_cm_id *id)
{
	return rdma_notify(id, IBV_EVENT_COMM_EST);
}

static int call_init_qp_attr(struct rdma_cm_id *id)
{
	return rdma_init_qp_attr(id, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_INIT },
	                         &(int){ 0 });
}

static int call_migrate(struct rdma_cm_id *id)
{
	return rdma_migrate_id(id, rdma_create_event_channel());
}

static int call_join(struct rdma_cm_id *id)
{
	struct sockaddr_in group = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(0xef000001) };

	return rdma_join_multicast(id, (void *)&group, NULL);
}

#define OPTION(name, level, option, type, value)                                                   \
	static int name(struct rdma_cm_id *id)                                                     \
	{                                                                                          \
		return rdma_set_option(id, level, option, &(type){ value }, sizeof(type));         \
	}

OPTION(set_tos, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, uint8_t, 8)
OPTION(set_wide_tos, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, int, 8)
OPTION(set_reuseaddr, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, int, 1)
OPTION(clear_reuseaddr, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, int, 0)
OPTION(set_afonly, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, int, 1)
OPTION(set_ack_timeout, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, uint8_t, 14)
OPTION(set_unknown, RDMA_OPTION_ID, 99, int, 1)

#define NAMED(function)                                                                            \
	{                                                                                          \
#function, function                                                                \
	}

static const struct {
	const char *name;
	struct rdma_cm_id *(*reach)(void);
} states[] = {
	NAMED(fresh),        NAMED(bound_to_any), NAMED(bound),      NAMED(listening),
	NAMED(has_address),  NAMED(has_route),    NAMED(connecting), NAMED(requested),
	NAMED(rejected),     NAMED(rejecter),     NAMED(connected),  NAMED(accepter),
	NAMED(disconnected),
};

static const struct {
	const char *name;
	int (*make)(struct rdma_cm_id *id);
} calls[] = {
	NAMED(call_bind),       NAMED(call_resolve_addr), NAMED(call_resolve_route),
	NAMED(call_listen),     NAMED(call_connect),      NAMED(call_accept),
	NAMED(call_reject),     NAMED(rdma_establish),    NAMED(rdma_disconnect),
	NAMED(call_notify),     NAMED(call_init_qp_attr), NAMED(call_migrate),
	NAMED(call_join),       NAMED(set_tos),           NAMED(set_wide_tos),
	NAMED(set_reuseaddr),   NAMED(clear_reuseaddr),   NAMED(set_afonly),
	NAMED(set_ack_timeout), NAMED(set_unknown),
};

static bool is_left_out(size_t state, size_t call)
{
	struct rdma_cm_id *(*const reach)(void) = states[state].reach;
	int (*const make)(struct rdma_cm_id *) = calls[call].make;

	/* Linux waits there for the peer's answer. */
	if (reach == connecting && make == rdma_disconnect)
		return true;
	/* librdmacm itself crashes, on an id that has no device. */
	return (reach == fresh || reach == bound_to_any) &&
	       (make == call_resolve_route || make == call_connect || make == call_accept);
}

static _Noreturn void try(size_t state, size_t call)
{
	alarm(PATIENCE_S);
	listener = bound();
	must(rdma_listen(listener, 4));
	server = listener->route.addr.src_sin;

	struct rdma_cm_id *const id = states[state].reach();
	printf(" %s", calls[call].make(id) == 0 ? "ok" : strerrorname_np(errno));
	fflush(stdout);
	/* Linux does not let a connecting id go until its request is answered. */
	if (passive)
		rdma_destroy_id(passive);
	rdma_destroy_id(listener);
	_exit(0);
}

int main(int argc, char **argv)
{
	if (argc < 2 || inet_pton(AF_INET, argv[1], &here.sin_addr) != 1)
		errx(2, "usage: states LOCAL-IPV4-ADDRESS [STATE]");
	for (size_t state = 0; state < ARRAY_LEN(states); state++) {
		for (size_t call = 0; call < ARRAY_LEN(calls); call++) {
			int status;

			if (argc > 2 && strcmp(argv[2], states[state].name) != 0)
				break;
			if (is_left_out(state, call))
				continue;
			printf("%s %s", states[state].name, calls[call].name);
			fflush(stdout);
			if (fork() == 0)
				try(state, call);
			wait(&status);
			puts(WIFSIGNALED(status) ? " killed" : "");
		}
	}
	return 0;
}
