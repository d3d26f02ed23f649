/* SPDX-License-Identifier: BSD-2-Clause */
/* A thread carries the packets between two TUN devices, so the kernel needs no netem or filter. */
#include "device/peers/cable.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "support/network.h"
#include "support/rig.h"

static const char *const addresses[HOST_COUNT] = { "198.51.100.1", "198.51.100.2" };
static int namespaces[HOST_COUNT];
static struct pollfd plugs[HOST_COUNT];
static atomic_uint loss_percent;
static atomic_uint losses;

static void make_host(enum host host)
{
	struct ifreq request = { .ifr_name = "cable", .ifr_flags = IFF_TUN | IFF_NO_PI };
	struct process ip;

	namespaces[host] = network_new();
	plugs[host] = (struct pollfd){ open("/dev/net/tun", O_RDWR | O_CLOEXEC), POLLIN, 0 };
	if (ioctl(plugs[host].fd, TUNSETIFF, &request) != 0)
		skip_test("no TUN device can be made");
	ck_assert_int_eq(process_run(&ip, ARGS("ip", "address", "add", addresses[host], "peer",
	                                       addresses[!host], "dev", "cable")),
	                 0);
	ck_assert_int_eq(process_run(&ip, ARGS("ip", "link", "set", "cable", "up")), 0);
}

static void *carry(void *unused)
{
	unsigned int seed = 1;
	uint8_t packet[2048];

	while (poll(plugs, HOST_COUNT, -1) > 0) {
		for (enum host from = 0; from < HOST_COUNT; from++) {
			const ssize_t len = plugs[from].revents
			                            ? read(plugs[from].fd, packet, sizeof(packet))
			                            : 0;

			if (len > 0 && ((unsigned int)rand_r(&seed) % 100 < loss_percent ||
			                write(plugs[!from].fd, packet, (size_t)len) != len))
				losses++;
		}
	}
	return NULL;
}

void cable_lay(void)
{
	pthread_t thread;

	make_host(NEAR);
	make_host(FAR);
	ck_assert_int_eq(pthread_create(&thread, NULL, carry, NULL), 0);
	pthread_detach(thread);
}

union iwcm_addr enter_host(enum host host)
{
	union iwcm_addr address = { .in.sin_family = AF_INET };

	ck_assert_int_eq(setns(namespaces[host], CLONE_NEWNET), 0);
	inet_pton(AF_INET, addresses[host], &address.in.sin_addr);
	return address;
}

void cable_lose(unsigned int percent)
{
	loss_percent = percent;
}

unsigned int cable_losses(void)
{
	return losses;
}
