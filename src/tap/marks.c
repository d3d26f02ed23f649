/* SPDX-License-Identifier: BSD-2-Clause */
#include "tap/marks.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/hash.h"
#include "tap/tools.h"

enum mark_state {
	MARK_OURS,
	MARK_PROGRAMS, /* it had locked the page itself */
	MARK_LOST,
};

/* Regions that start in one page share it. */
struct mark {
	uintptr_t page;
	pid_t pid; /* a forked child has no locks */
	enum mark_state state;
	unsigned int users;
	UT_hash_handle hh; /* unless it is lost */
};

struct registration {
	uint32_t key;
	struct mark *mark; /* may be NULL */
	struct place *place;
	UT_hash_handle hh;
};

/* Under tools_lock. */
static struct mark *marks;
static struct registration *registrations;

static size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

/* These calls go past the sanitizers, which make mlock() do nothing. */
static int probe(uintptr_t page, size_t len, int flags)
{
	return syscall(SYS_msync, page, len, flags) == 0 ? 0 : errno;
}

static bool is_locked(uintptr_t page)
{
	return probe(page, page_size(), MS_INVALIDATE) == EBUSY;
}

static void review(struct mark *mark)
{
	if (mark->state == MARK_LOST || is_locked(mark->page))
		return;
	HASH_DEL(marks, mark);
	mark->state = MARK_LOST;
}

static void unlock(const struct mark *mark)
{
	if (mark->state == MARK_OURS)
		syscall(SYS_munlock, mark->page, page_size());
}

static struct mark *make_mark(uintptr_t page)
{
	struct mark *const mark = malloc(sizeof(*mark));

	if (!mark)
		return NULL;
	*mark = (struct mark){ page, getpid(), is_locked(page) ? MARK_PROGRAMS : MARK_OURS,
		               .users = 0 };
	if (mark->state == MARK_OURS)
		syscall(SYS_mlock, page, page_size());
	if (is_locked(page)) {
		HASH_ADD(hh, marks, page, sizeof(page), mark);
		if (HASH_ADDED(mark->hh))
			return mark;
	}
	unlock(mark);
	free(mark);
	return NULL;
}

static struct mark *take_mark(uintptr_t page)
{
	struct mark *mark;

	HASH_FIND(hh, marks, &page, sizeof(page), mark);
	if (mark)
		review(mark);
	if (!mark || mark->state == MARK_LOST)
		mark = make_mark(page);
	if (mark)
		mark->users++;
	return mark;
}

static void release_mark(struct mark *mark)
{
	if (!mark || --mark->users > 0)
		return;
	unlock(mark);
	if (mark->state != MARK_LOST)
		HASH_DEL(marks, mark);
	free(mark);
}

static struct registration *find_registration(uint32_t key)
{
	struct registration *registration;

	HASH_FIND(hh, registrations, &key, sizeof(key), registration);
	return registration;
}

void marks_add(uint32_t key, const void *memory, size_t len)
{
	struct registration *const registration = calloc(1, sizeof(*registration));

	if (!registration)
		return;
	registration->key = key;
	registration->place = place_of_call();
	lock_take(&tools_lock);
	HASH_ADD(hh, registrations, key, sizeof(key), registration);
	if (!HASH_ADDED(registration->hh))
		free(registration);
	else if (len > 0)
		registration->mark = take_mark((uintptr_t)memory / page_size() * page_size());
	lock_release(&tools_lock);
}

void marks_remove(uint32_t key)
{
	lock_take(&tools_lock);

	struct registration *const registration = find_registration(key);
	if (registration) {
		HASH_DEL(registrations, registration);
		release_mark(registration->mark);
		free(registration);
	}
	lock_release(&tools_lock);
}

int marks_unlock(const void *memory, size_t len)
{
	struct mark *mark;
	struct mark *next;

	lock_take(&tools_lock);
	HASH_ITER(hh, marks, mark, next)
		review(mark);

	const long result = len > 0 ? syscall(SYS_munlock, memory, len) : syscall(SYS_munlockall);
	const int saved_errno = errno;
	HASH_ITER(hh, marks, mark, next) {
		if (!is_locked(mark->page) && syscall(SYS_mlock, mark->page, page_size()) == 0)
			mark->state = MARK_OURS;
	}
	lock_release(&tools_lock);
	errno = saved_errno;
	return (int)result;
}

struct place *marks_place(uint32_t key)
{
	lock_take(&tools_lock);

	const struct registration *const registration = find_registration(key);
	struct place *const place = registration ? registration->place : NULL;
	lock_release(&tools_lock);
	return place;
}

static bool has_lost_mark(uint32_t key)
{
	lock_take(&tools_lock);

	const struct registration *const registration = find_registration(key);
	struct mark *const mark = registration ? registration->mark : NULL;
	if (mark)
		review(mark);

	const bool is_lost = mark && mark->state == MARK_LOST && mark->pid == getpid();
	lock_release(&tools_lock);
	return is_lost;
}

/* Not by mmap(), on which UCX has a hook that calls verbs. */
static void fill_holes(uintptr_t first, size_t len)
{
	for (uintptr_t page = first; page - first < len; page += page_size()) {
		if (probe(page, page_size(), MS_ASYNC) == ENOMEM)
			syscall(SYS_mmap, page, page_size(), PROT_READ | PROT_WRITE,
			        MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0L);
	}
}

bool marks_hold(const struct region *region, uint64_t address, uint32_t len)
{
	const int saved_errno = errno;
	const uintptr_t start = (uintptr_t)region->spec.memory + (address - region->spec.address);
	const size_t offset = start % page_size();
	const bool has_holes = probe(start - offset, offset + len, MS_ASYNC) == ENOMEM;
	const bool holds = !has_lost_mark(region->name.key) && !has_holes;

	if (has_holes)
		fill_holes(start - offset, offset + len);
	errno = saved_errno;
	return holds;
}
