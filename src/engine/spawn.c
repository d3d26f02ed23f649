/* SPDX-License-Identifier: BSD-2-Clause */
#include "engine/spawn.h"

#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

#include "common/tsan.h"
#include "common/util.h"

enum {
	/* After mlockall(), the usual 8 MiB would be all that the program may lock. */
	STACK_LEN = 256 * 1024,
};

struct start {
	const char *name;
	void (*run)(void);
	sem_t done;
};

static void *begin(void *argument)
{
	struct start *const start = argument;
	void (*const run)(void) = start->run;

	tsan_hide();
	pthread_setname_np(pthread_self(), start->name);
	sem_post(&start->done);
	run();
	tsan_unhide();
	return NULL;
}

/* libc takes the room for the program's thread-local variables out of the stack. */
static int add_thread_locals(struct dl_phdr_info *object, size_t size, void *total)
{
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		if (object->dlpi_phdr[i].p_type == PT_TLS)
			*(size_t *)total += object->dlpi_phdr[i].p_memsz;
	}
	return 0;
}

/* The kernel kills a process that has these blocked, without running its handler. */
static void block_all_but_traps(sigset_t *before)
{
	static const int traps[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS };
	sigset_t blocked;

	sigfillset(&blocked);
	for (size_t i = 0; i < ARRAY_LEN(traps); i++)
		sigdelset(&blocked, traps[i]);
	pthread_sigmask(SIG_SETMASK, &blocked, before);
}

/*
 * It waits because under a sanitizer a thread starts in an allocator that knows nothing of fork(),
 * so a child made meanwhile could find that locked for ever.
 */
int spawn_thread(const char *name, void (*run)(void))
{
	struct start start = { .name = name, .run = run };
	size_t stack_len = STACK_LEN;
	pthread_attr_t attr;
	pthread_t thread;
	sigset_t before;

	dl_iterate_phdr(add_thread_locals, &stack_len);
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, stack_len);
	pthread_attr_setdetachstate(&attr, PTHREAD_CREATE_DETACHED);
	sem_init(&start.done, 0, 0);
	block_all_but_traps(&before);

	const int error = pthread_create(&thread, &attr, begin, &start);
	while (!error && sem_wait(&start.done) != 0)
		continue;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attr);
	return -error;
}
