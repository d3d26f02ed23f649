/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the kernel alone takes between two processes. It prints the median in microseconds: of half
 * a round trip for write and eventfd, and of one call for read. Usage: floors write|read|eventfd
 */
#include <err.h>
#include <signal.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/clock.h"

enum {
	ROUNDS = 30000,
	MESSAGE_LEN = 64,
};

static alignas(MESSAGE_LEN) uint8_t outbox[MESSAGE_LEN];
static alignas(MESSAGE_LEN) uint8_t inbox[MESSAGE_LEN];
static int bells[2];
static pid_t peer;
static bool is_child;

static void send_write(uint8_t round)
{
	outbox[MESSAGE_LEN - 1] = round;
	if (process_vm_writev(peer, &(struct iovec){ outbox, MESSAGE_LEN }, 1,
	                      &(struct iovec){ inbox, MESSAGE_LEN }, 1, 0) < 0)
		err(1, "process_vm_writev");
}

static void await_write(uint8_t round)
{
	while (__atomic_load_n(&inbox[MESSAGE_LEN - 1], __ATOMIC_ACQUIRE) != round)
		continue;
}

static void send_event(uint8_t round)
{
	eventfd_write(bells[!is_child], 1);
}

static void await_event(uint8_t round)
{
	eventfd_read(bells[is_child], &(eventfd_t){ 0 });
}

static void do_read(uint8_t round)
{
	if (!is_child && process_vm_readv(peer, &(struct iovec){ inbox, MESSAGE_LEN }, 1,
	                                  &(struct iovec){ outbox, MESSAGE_LEN }, 1, 0) < 0)
		err(1, "process_vm_readv");
}

static void sleep_as_target(uint8_t round)
{
	if (is_child)
		pause();
}

static const struct way {
	const char *name;
	void (*send)(uint8_t round);
	void (*await)(uint8_t round);
	int trips;
} ways[] = {
	{ "write", send_write, await_write, 2 },
	{ "read", do_read, sleep_as_target, 1 },
	{ "eventfd", send_event, await_event, 2 },
};

static int by_value(const void *one, const void *other)
{
	return (*(const uint64_t *)one > *(const uint64_t *)other) -
	       (*(const uint64_t *)one < *(const uint64_t *)other);
}

static double measure(const struct way *way)
{
	static uint64_t times_ns[ROUNDS];

	for (int round = 1; round <= ROUNDS; round++) {
		const uint64_t start_ns = clock_now_ns();

		way->send((uint8_t)round);
		way->await((uint8_t)round);
		times_ns[round - 1] = clock_now_ns() - start_ns;
	}
	qsort(times_ns, ROUNDS, sizeof(times_ns[0]), by_value);

	const uint64_t median_ns = times_ns[ROUNDS / 2];
	return (double)median_ns / NS_PER_US / way->trips;
}

int main(int argc, char **argv)
{
	const struct way *way = ways;

	while (argc == 2 && way < ways + ARRAY_LEN(ways) && strcmp(way->name, argv[1]) != 0)
		way++;
	if (argc != 2 || way == ways + ARRAY_LEN(ways))
		errx(2, "usage: floors write|read|eventfd");
	bells[0] = eventfd(0, 0);
	bells[1] = eventfd(0, 0);
	prctl(PR_SET_PTRACER,
	      PR_SET_PTRACER_ANY); /* under Yama, a child may not reach its parent */
	peer = fork();
	if (peer < 0)
		err(1, "fork");
	is_child = peer == 0;
	if (!is_child) {
		printf("%.3f\n", measure(way));
		return kill(peer, SIGKILL);
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	peer = getppid();
	for (uint8_t round = 1;; round++) {
		way->await(round);
		way->send(round);
	}
}
