/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/questions.h"

#include <errno.h>

#include "common/clock.h"
#include "common/descriptor.h"
#include "common/syscalls.h"
#include "engine/engine.h"
#include "engine/keys.h"

enum {
	PATIENCE_MS = 1000,
};

void question_add(FILE *out, enum object_kind kind, const void *body, size_t len)
{
	fwrite(&(struct object_header){ kind, (uint32_t)len }, sizeof(struct object_header), 1,
	       out);
	fwrite(body, 1, len, out);
}

static void describe_regions(FILE *out)
{
	lock_take(&keys_lock);

	struct key_slots *const slots = all_regions.regions.slots;
	for (size_t i = 0; slots && i <= slots->mask; i++) {
		const struct region *const region = (const struct region *)slots->at[i];

		if (region)
			question_add(out, OBJECT_REGION,
			             &(struct object_region){ region->spec.address,
			                                      region->spec.len, region->name.key,
			                                      region->spec.access },
			             sizeof(struct object_region));
	}
	lock_release(&keys_lock);
}

static void send_all(int fd, const char *bytes, size_t len)
{
	const uint64_t give_up_ns = clock_after_ms(PATIENCE_MS);

	while (len > 0 && clock_now_ns() < give_up_ns) {
		const ssize_t sent = sys_send(fd, bytes, len, MSG_DONTWAIT | MSG_NOSIGNAL);

		if (sent >= 0) {
			bytes += sent;
			len -= (size_t)sent;
		} else if (errno == EAGAIN) {
			sys_poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, clock_ms_until(give_up_ns));
		} else {
			return;
		}
	}
}

/* It is put together first, so that no engine is locked while the reader takes its time. */
void question_answer(enum iwcm_abi_question question, int fd)
{
	char *bytes = NULL;
	size_t len = 0;
	FILE *const out = open_memstream(&bytes, &len);

	if (out) {
		if (question == IWCM_ABI_ASK_OBJECTS) {
			engines_describe(out);
			describe_regions(out);
		}
		question_add(out, OBJECT_END, "", 0);

		const bool is_whole = !ferror(out);
		if (fclose(out) == 0 && is_whole)
			send_all(fd, bytes, len);
	}
	free(bytes);
	descriptor_close(fd);
}
