/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/devices.h"

#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/threads.h"
#include "libiwcm/device.h"

enum {
	PATIENCE_MS = 1000,
	RETRY_MS = 5,
	MAX_ANSWER_LEN = 1 << 30, /* more than a million QPs take */
};

static bool is_stopped(uint32_t pid)
{
	return thread_state((pid_t)pid, (pid_t)pid) == THREAD_STOPPED;
}

bool answer_next(const struct answer *answer, size_t *at, enum object_kind kind, void *record,
                 size_t len)
{
	struct object_header header;

	while (answer->len - *at >= sizeof(header)) {
		const char *const body = answer->bytes + *at + sizeof(header);

		memcpy(&header, answer->bytes + *at, sizeof(header));
		if (header.len > answer->len - *at - sizeof(header))
			break;
		*at += sizeof(header) + header.len;
		if (header.kind == kind) {
			memset(record, 0, len);
			memcpy(record, body, MIN(len, (size_t)header.len));
			return true;
		}
	}
	return false;
}

static void read_answer(int fd, uint64_t give_up_ns, struct answer *answer)
{
	FILE *const out = open_memstream(&answer->bytes, &answer->len);
	char buffer[BUFSIZ];
	ssize_t len;

	if (!out)
		err(EXIT_FAILED, NULL);
	while (ftell(out) < MAX_ANSWER_LEN &&
	       poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, clock_ms_until(give_up_ns)) > 0 &&
	       (len = read(fd, buffer, sizeof(buffer))) > 0)
		fwrite(buffer, 1, (size_t)len, out);
	if (fclose(out) != 0)
		err(EXIT_FAILED, NULL);
	close(fd);
}

bool devices_ask_next(struct iwcm_channel *channel, enum iwcm_abi_question question, uint32_t pid,
                      struct answer *answer)
{
	const struct iwcm_abi_ask ask = { answer->device.number, pid, question };
	const uint64_t give_up_ns = clock_after_ms(PATIENCE_MS);
	int fd;

	*answer = (struct answer){ 0 };
	do {
		if (device_ask(channel, &ask, &answer->device, &fd) != 0)
			return false;
	} while (fd < 0 && clock_now_ns() < give_up_ns && poll(NULL, 0, RETRY_MS) >= 0);
	if (fd >= 0)
		read_answer(fd, give_up_ns, answer);
	if (!answer_next(answer, &(size_t){ 0 }, OBJECT_END, &(char){ 0 }, 0))
		answer->state = is_stopped(answer->device.pid) ? ANSWER_STOPPED : ANSWER_NONE;
	return true;
}

/* A device takes its notes in order. */
void devices_catch_up(struct iwcm_channel *channel)
{
	struct answer answer = { 0 };

	while (devices_ask_next(channel, IWCM_ABI_ASK_NOTHING, 0, &answer)) {
		if (answer.state != ANSWER_WHOLE)
			warnx("pid %u %s, so it has the change only once it goes on",
			      answer.device.pid,
			      answer.state == ANSWER_STOPPED ? "is stopped" : "does not answer");
		free(answer.bytes);
	}
}
