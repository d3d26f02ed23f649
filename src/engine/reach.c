/* SPDX-License-Identifier: BSD-2-Clause */
#include "engine/reach.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/syscalls.h"
#include "common/threads.h"
#include "common/util.h"

/* Neither the kernel nor AddressSanitizer puts anything here. */
#define GUARDS_START UINT64_C(0x200000000000)
#define GUARDS_LEN UINT64_C(0x100000000000)

enum {
	TEXT_LEN = 128,
	DECIMAL = 10,
	SPINS = 20000, /* longer than a small access takes */
	PAUSE_NS = 20000,
};

#define SET(atomic, value) atomic_store_explicit(&(atomic), value, memory_order_relaxed)

static _Atomic uint64_t guard;
static _Thread_local pid_t thread_id;

static uint64_t map_guard(void)
{
	const uint64_t page_size = (uint64_t)sysconf(_SC_PAGESIZE);
	uint64_t dice;

	if (sizeof(struct iovec) != sizeof(struct piece) ||
	    syscall(SYS_getrandom, &dice, sizeof(dice), 0) != sizeof(dice))
		return 0;

	const uint64_t wanted = GUARDS_START + dice % GUARDS_LEN / page_size * page_size;
	const long mapped = syscall(SYS_mmap, wanted, page_size, PROT_READ | PROT_WRITE,
	                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
	if ((uint64_t)mapped == wanted &&
	    syscall(SYS_madvise, mapped, page_size, MADV_DONTFORK) == 0)
		return wanted;
	if (mapped != -1)
		syscall(SYS_munmap, mapped, page_size);
	return 0;
}

/* Of two threads that race here, one leaves a page unused. */
uint64_t reach_guard(void)
{
	if (guard == 0)
		atomic_compare_exchange_strong(&guard, &(uint64_t){ 0 }, map_guard());
	return guard;
}

void reach_after_fork(void)
{
	guard = 0;
	thread_id = 0;
}

int reach_probe(pid_t pid, uint64_t its_guard)
{
	return syscall(SYS_process_vm_readv, pid, &(struct iovec){ &(char){ 0 }, 1 }, 1L,
	               &(struct iovec){ pointer_from(its_guard), 1 }, 1L, 0L) == 1
	               ? 0
	               : errno;
}

bool reach_sees_processes(void)
{
	char text[TEXT_LEN] = "";

	syscall(SYS_readlinkat, AT_FDCWD, "/proc/self", text, sizeof(text) - 1);
	return strtol(text, NULL, DECIMAL) == getpid();
}

static void set_piece(struct board *board, enum piece_index index, uint64_t base, uint64_t len)
{
	SET(board->pieces[index].base, base);
	SET(board->pieces[index].len, len);
}

/* The kernel copies piece by piece. So a Write's last word, or byte, has a piece of its own. */
static void set_pieces(struct board *board, const struct access *access)
{
	const uint64_t len = access->local->len;
	const bool ends_in_word =
		len >= sizeof(uint64_t) && (access->memory + len) % sizeof(uint64_t) == 0;
	const uint64_t end_len = ends_in_word ? sizeof(uint64_t) : 1;
	const uint64_t body_len = access->is_write ? len - end_len : len;

	set_piece(board, PIECE_GUARD, board->targets_guard, 1);
	set_piece(board, PIECE_BODY, access->memory, body_len);
	set_piece(board, PIECE_END, access->memory + body_len, len - body_len);
}

int reach_copy(pid_t target, struct board *board, const struct access *access)
{
	const struct payload *const payload = access->local;
	struct iovec local[1 + MAX_SGE] = { { &(char){ 0 }, 1 } };
	const int saved_errno = errno;
	int error = ECANCELED;

	if (thread_id == 0)
		thread_id = (pid_t)syscall(SYS_gettid);
	memcpy(local + 1, payload->pieces, payload->count * sizeof(*local));
	set_pieces(board, access);
	SET(board->thread, thread_id);
	board->epoch++;
	if (access->grant->serial == access->serial) {
		const long len = syscall(
			access->is_write ? SYS_process_vm_writev : SYS_process_vm_readv, target,
			local, 1L + payload->count, board->pieces, (long)PIECE_COUNT, 0L);

		error = len < 0 ? errno : (len == 1L + payload->len ? 0 : EFAULT);
	}
	atomic_fetch_add_explicit(&board->epoch, 1, memory_order_release);
	errno = saved_errno;
	return error;
}

/* A thread stops or freezes only outside the copy, though /proc may still name that system call. */
static bool may_be_copying(pid_t pid, pid_t thread)
{
	const enum thread_state state = thread_state(pid, thread);

	if (state == THREAD_UNKNOWN)
		return syscall(SYS_tgkill, pid, thread, 0) == 0 || errno != ESRCH;
	if (state == THREAD_STOPPED || state == THREAD_DEAD || thread_is_frozen(pid, thread))
		return false;

	const long number = thread_syscall(pid, thread);
	return number == SYSCALL_UNKNOWN || number == SYS_process_vm_writev ||
	       number == SYS_process_vm_readv;
}

static bool is_gone(pid_t pid, uint64_t its_guard)
{
	const int error = reach_probe(pid, its_guard);

	return error == ESRCH || error == EFAULT;
}

/*
 * The kernel reads the pieces from the board as the call begins. One that has yet to begin thus
 * fails at the guard, and one that has begun runs to its end.
 */
SLOW_PATH void reach_call_off(pid_t initiator, struct board *board)
{
	const uint32_t epoch = board->epoch;
	const int saved_errno = errno;

	if (epoch % 2 == 0)
		return;
	board->pieces[PIECE_GUARD].base = 0;
	for (unsigned int spins = 0; board->epoch == epoch; spins++) {
		if (spins < SPINS)
			continue;
		if (!may_be_copying(initiator, board->thread) ||
		    is_gone(initiator, board->initiators_guard))
			break;
		syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0,
		        &(struct timespec){ .tv_nsec = PAUSE_NS }, NULL);
	}
	errno = saved_errno;
}
