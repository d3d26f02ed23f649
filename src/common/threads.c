/* SPDX-License-Identifier: BSD-2-Clause */
#include "common/threads.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/syscalls.h"
#include "common/util.h"

enum {
	TEXT_LEN = 128,
	DECIMAL = 10,
};

/* Leaves the text empty if it cannot. */
static void read_start(pid_t pid, pid_t thread, const char *name, char text[TEXT_LEN])
{
	snprintf(text, TEXT_LEN, "/proc/%d/task/%d/%s", pid, thread, name);

	const int fd = (int)syscall(SYS_openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC);
	const ssize_t len = fd < 0 ? 0 : sys_read(fd, text, TEXT_LEN - 1);
	if (fd >= 0)
		sys_close(fd);
	text[MAX(len, 0)] = '\0';
}

enum thread_state thread_state(pid_t pid, pid_t thread)
{
	char text[TEXT_LEN];

	read_start(pid, thread, "stat", text);

	const char *const name_end = strrchr(text, ')');
	if (!name_end || name_end[1] != ' ')
		return THREAD_UNKNOWN;
	switch (name_end[2]) {
	case 'S':
		return THREAD_ASLEEP;
	case 'T':
	case 't':
		return THREAD_STOPPED;
	case 'X':
	case 'Z':
		return THREAD_DEAD;
	default:
		return THREAD_BUSY;
	}
}

bool thread_is_frozen(pid_t pid, pid_t thread)
{
	char text[TEXT_LEN];

	read_start(pid, thread, "wchan", text);
	/* The kernel's compiler may have put the first inline in the second. */
	return strcmp(text, "do_freezer_trap") == 0 || strcmp(text, "get_signal") == 0;
}

long thread_syscall(pid_t pid, pid_t thread)
{
	char text[TEXT_LEN];
	char *end;

	read_start(pid, thread, "syscall", text);

	const long number = strtol(text, &end, DECIMAL);
	return end == text ? SYSCALL_UNKNOWN : number;
}
