/* SPDX-License-Identifier: BSD-2-Clause */
#include "tap/say.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/descriptor.h"
#include "common/syscalls.h"

enum {
	LINE_LEN = 768,
	S_PER_MINUTE = 60,
	S_PER_HOUR = 60 * S_PER_MINUTE,
	S_PER_DAY = 24 * S_PER_HOUR,
};

struct line {
	size_t len;
	char text[LINE_LEN];
};

static atomic_int trace_fd = -1;

/* The last byte is kept for the newline. */
__attribute__((format(printf, 2, 0))) static void add_list(struct line *line, const char *format,
                                                           va_list arguments)
{
	const size_t room = sizeof(line->text) - line->len;
	const int len = vsnprintf(line->text + line->len, room, format, arguments);

	line->len += MIN((size_t)MAX(len, 0), room - 1);
}

PRINTF_LIKE(2) static void add(struct line *line, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	add_list(line, format, arguments);
	va_end(arguments);
}

/* The time is UTC, as in iwcmctl monitor. gmtime_r() would take a lock. */
static void add_subject(struct line *line, struct subject subject)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);

	const int second = (int)(now.tv_sec % S_PER_DAY);
	add(line, "%02d:%02d:%02d.%06ldZ pid %d", second / S_PER_HOUR,
	    second % S_PER_HOUR / S_PER_MINUTE, second % S_PER_MINUTE,
	    now.tv_nsec / (long)NS_PER_US, getpid());
	if (subject.id_number != 0)
		add(line, " id %" PRIu64, subject.id_number);
	if (subject.qp_num != 0)
		add(line, " QP %u", subject.qp_num);
	if (subject.has_wr_id)
		add(line, " wr_id %" PRIu64, subject.wr_id);
	add(line, ": ");
}

__attribute__((format(printf, 4, 0))) static void
write_line(int fd, const char *lead, struct subject subject, const char *format, va_list arguments)
{
	const int saved_errno = errno;
	struct line line = { 0 };

	add(&line, "%s", lead);
	add_subject(&line, subject);
	add_list(&line, format, arguments);
	line.text[line.len++] = '\n';
	while (sys_write(fd, line.text, line.len) < 0 && errno == EINTR)
		continue;
	errno = saved_errno;
}

struct phrase phrase(const char *format, ...)
{
	struct phrase out;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(out.text, sizeof(out.text), format, arguments);
	va_end(arguments);
	return out;
}

bool say_is_on(void)
{
	return getenv("IWCM_VERBOSE");
}

void say(struct subject subject, const char *format, ...)
{
	va_list arguments;

	if (!say_is_on())
		return;
	va_start(arguments, format);
	write_line(STDERR_FILENO, "iwcm: ", subject, format, arguments);
	va_end(arguments);
}

void say_anyway(int copy_fd, struct subject subject, const char *format, ...)
{
	const int fds[] = { STDERR_FILENO, copy_fd };
	va_list arguments;

	for (size_t i = 0; i < ARRAY_LEN(fds) && fds[i] >= 0; i++) {
		va_start(arguments, format);
		write_line(fds[i], "iwcm: ", subject, format, arguments);
		va_end(arguments);
	}
}

int say_refusal(const char *call, int error, const char *format, ...)
{
	if (say_is_on()) {
		struct line why = { 0 };
		va_list arguments;

		va_start(arguments, format);
		add_list(&why, format, arguments);
		va_end(arguments);
		say(NO_SUBJECT, "%s: %s (%s)", call, why.text, strerrorname_np(error));
	}
	errno = error;
	return error;
}

int open_named_file(const char *variable)
{
	const char *const path = secure_getenv(variable);

	if (!path || !*path)
		return -1;

	const int fd = descriptor_keep(
		(int)syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_APPEND | O_CLOEXEC));
	if (fd < 0)
		say_anyway(-1, NO_SUBJECT, "cannot open the file of %s (%s)", variable,
		           strerrorname_np(errno));
	return fd;
}

static void open_once(void)
{
	trace_fd = open_named_file("IWCM_TRACE");
}

bool trace_open(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, open_once);
	return trace_is_on();
}

bool trace_is_on(void)
{
	return trace_fd >= 0;
}

void trace(struct subject subject, const char *format, ...)
{
	va_list arguments;

	if (!trace_is_on())
		return;
	va_start(arguments, format);
	write_line(trace_fd, "", subject, format, arguments);
	va_end(arguments);
}
