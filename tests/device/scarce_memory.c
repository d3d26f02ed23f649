/* SPDX-License-Identifier: BSD-2-Clause */
/* The device under limits on locked memory and on address space. */
#include <link.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "device/pairs.h"

enum {
	NOBODY = 65534,
	CONNECTIONS = 8,
	MESSAGE_LEN = 4096,
	DEFAULT_MEMLOCK = 8 << 20,
};

static void connect_and_use(enum joining joining, size_t count)
{
	struct end ends[CONNECTIONS][2] = { 0 };

	for (size_t i = 0; i < count; i++)
		join_plainly(joining, &ends[i][0], &ends[i][1]);
	for (size_t i = 0; i < 2 * count; i++) {
		const struct end *const from = &ends[i / 2][i % 2];
		const struct end *const to = &ends[i / 2][!(i % 2)];

		memset(from->memory, (int)i + 1, MESSAGE_LEN);
		pass_message(from, to, MESSAGE_LEN);
		ck_assert_mem_eq(to->memory, from->memory, MESSAGE_LEN);
	}
}

static rlim_t address_space_in_use(void)
{
	FILE *const file = fopen("/proc/self/statm", "re");
	char line[128];

	require(file && fgets(line, sizeof(line), file));
	fclose(file);
	return strtoul(line, NULL, 10) * (rlim_t)getpagesize();
}

static int add_size_of_device(struct dl_phdr_info *library, size_t size, void *sum)
{
	for (size_t i = 0; i < library->dlpi_phnum && strstr(library->dlpi_name, "libiwcm"); i++) {
		if (library->dlpi_phdr[i].p_type == PT_LOAD)
			*(rlim_t *)sum += library->dlpi_phdr[i].p_memsz;
	}
	return 0;
}

/* What this program would take on a card, more or less. */
static rlim_t address_space_without_device(void)
{
	rlim_t device = 0;

	dl_iterate_phdr(add_size_of_device, &device);
	return address_space_in_use() - device;
}

/* The limit does not bind root. A child gives root up, so that the test can stop its daemon. */
START_TEST(an_ordinary_user_can_lock_all_memory)
{
	const int flags = _i / JOININGS ? MCL_CURRENT | MCL_FUTURE : MCL_FUTURE;

	if (!memory_is_measurable())
		skip_test("a sanitizer ignores mlockall()");
	if ((flags & MCL_CURRENT) && address_space_without_device() > DEFAULT_MEMLOCK * 3 / 4)
		skip_test("the system's libraries leave too little of the limit");
	daemon_start(DEFAULTS);
	if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ DEFAULT_MEMLOCK, DEFAULT_MEMLOCK }) != 0)
		skip_test("the limit on locked memory is below 8 MiB");
	chmod(rig_path("."), S_IRWXU | S_IXGRP | S_IXOTH);

	const pid_t child = check_fork();
	if (child == 0) {
		ck_assert(geteuid() != 0 || setuid(NOBODY) == 0);
		ck_assert_int_eq(mlockall(flags), 0);
		open_pairs();
		connect_and_use(_i % JOININGS, CONNECTIONS);
		_exit(0);
	}
	expect_child_to_succeed(child);
}

/* Afterwards malloc() has this much to give, in any thread, with no new mapping. */
static void grow_heap(size_t len)
{
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TRIM_THRESHOLD, -1);

	void *volatile const block = malloc(len);
	free(block);
}

/* There is room for the rings at neither end of a connection, or at only one. */
START_TEST(a_connection_does_without_rings_that_cannot_be_mapped)
{
	const rlim_t room = IWCM_SHARED_MEMORY_LEN / 4 + _i / JOININGS * IWCM_SHARED_MEMORY_LEN;
	struct rlimit before;

	if (!memory_is_measurable())
		skip_test("a sanitizer needs address space of its own");
	grow_heap(32 << 20);
	start_pairs(ARGS("loopback.data=shm"));
	connect_and_use(_i % JOININGS, 1); /* so that the device's threads exist */
	getrlimit(RLIMIT_AS, &before);
	ck_assert_int_eq(setrlimit(RLIMIT_AS, &(struct rlimit){ address_space_in_use() + room,
	                                                        before.rlim_max }),
	                 0);
	connect_and_use(_i % JOININGS, 2);
	setrlimit(RLIMIT_AS, &before);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, an_ordinary_user_can_lock_all_memory, 0, 2 * JOININGS);
	tcase_add_loop_test(tests, a_connection_does_without_rings_that_cannot_be_mapped, 0,
	                    2 * JOININGS);
}
