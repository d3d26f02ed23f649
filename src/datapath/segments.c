/* SPDX-License-Identifier: BSD-2-Clause */
#include "datapath/segments.h"

#include <assert.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "common/syscalls.h"

enum {
	RUNS_PER_CALL = 8, /* few, since this is on the stack of whoever posts */
};

void segments_begin(struct segments *segments, int fd)
{
	int mss = 0;
	socklen_t len = sizeof(mss);

	sys_getsockopt(fd, IPPROTO_TCP, TCP_MAXSEG, &mss, &len);
	segments->mss = (size_t)mss;
	segments->len = segments->count = 0;
}

void segments_add(struct segments *segments, size_t wire_len)
{
	segments->len += wire_len;
	assert(segments->count < SEGMENTS_MAX_RUNS);
	if (wire_len != segments->mss)
		segments->ends[segments->count++] = (uint32_t)segments->len;
}

static size_t run_at(const struct segments *segments, size_t offset)
{
	size_t low = 0;

	for (size_t high = segments->count; low < high;) {
		const size_t middle = (low + high) / 2;

		if (segments->ends[middle] <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* If the socket has taken part of an FPDU, the rest of that is a run by itself. */
static size_t end_of_run(const struct segments *segments, size_t from)
{
	const size_t run = run_at(segments, from);
	const size_t start = run > 0 ? segments->ends[run - 1] : 0;
	const size_t end = run < segments->count ? segments->ends[run] : segments->len;
	return MIN(end, (from - start) % segments->mss == 0
	                        ? end
	                        : start + roundup(from - start, segments->mss));
}

/* Returns how many bytes were taken, or -1. Sets *is_full if that was not all. */
static ssize_t send_runs(const struct segments *segments, int fd, const uint8_t *batch, size_t from,
                         bool *is_full)
{
	struct iovec runs[RUNS_PER_CALL];
	struct mmsghdr messages[RUNS_PER_CALL];
	unsigned int count = 0;
	size_t at = from;
	size_t sent = 0;

	for (; count < RUNS_PER_CALL && at < segments->len; at += runs[count++].iov_len) {
		runs[count] = (struct iovec){ (void *)(batch + at), end_of_run(segments, at) - at };
		messages[count] =
			(struct mmsghdr){ .msg_hdr = { .msg_iov = &runs[count], .msg_iovlen = 1 } };
	}

	const int taken = sys_sendmmsg(fd, messages, count, MSG_DONTWAIT | MSG_NOSIGNAL | MSG_EOR);
	for (int i = 0; i < MIN(taken, (int)count); i++)
		sent += messages[i].msg_len;
	*is_full = from + sent < at;
	return taken < 0 ? -1 : (ssize_t)sent;
}

ssize_t segments_send(const struct segments *segments, int fd, const void *batch, size_t from)
{
	bool is_full = false;
	size_t at = from;

	while (at < segments->len && !is_full) {
		const ssize_t sent = send_runs(segments, fd, batch, at, &is_full);

		if (sent < 0 && at == from)
			return -1;
		at += (size_t)MAX(sent, 0);
	}
	return (ssize_t)(at - from);
}
