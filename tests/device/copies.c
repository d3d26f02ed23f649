/* SPDX-License-Identifier: BSD-2-Clause */
#include "device/copies.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/util.h"

enum argument {
	PID,
	LOCAL,
	LOCAL_COUNT,
	REMOTE,
	REMOTE_COUNT,
	FLAGS,
	ARGUMENT_COUNT,
};

atomic_uint copy_count;
void (*_Atomic before_copy)(const struct iovec *pieces);
void (*_Atomic after_copy)(void);

/* Like libc's, it takes six arguments whether they were given or not. */
long our_syscall(long number, ...) __asm__("syscall");
__attribute__((no_sanitize("address"))) long our_syscall(long number, ...)
{
	static long (*_Atomic real)(long, ...);
	long a[ARGUMENT_COUNT];
	va_list arguments;

	if (!real)
		real = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	va_start(arguments, number);
	for (size_t i = 0; i < ARGUMENT_COUNT; i++)
		a[i] = va_arg(arguments, long);
	va_end(arguments);

	const bool is_copy = (number == SYS_process_vm_writev || number == SYS_process_vm_readv) &&
	                     a[REMOTE_COUNT] > 1;
	if (is_copy && before_copy)
		before_copy(pointer_from(a[REMOTE]));

	const long result = real(number, a[PID], a[LOCAL], a[LOCAL_COUNT], a[REMOTE],
	                         a[REMOTE_COUNT], a[FLAGS]);
	copy_count += is_copy && result > 1;
	if (is_copy && after_copy)
		after_copy();
	return result;
}

bool copies_are_possible(void)
{
#ifdef __SANITIZE_THREAD__
	return false; /* it leaves no room for the guard */
#endif
	FILE *const yama = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
	const bool may_trace = !yama || getc(yama) == '0';
	const struct iovec byte = { &(char){ 0 }, 1 };

	if (yama)
		fclose(yama);
	return may_trace && !getenv("TEST_OVER_TCP") && sizeof(void *) == sizeof(uint64_t) &&
	       process_vm_readv(getpid(), &byte, 1, &byte, 1, 0) == 1;
}
