/* SPDX-License-Identifier: BSD-2-Clause */
/* What Linux's siw really sends, fed to our decoders one byte at a time. */
#include <iwcm/mpa.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "provider/iwarp/wire.h"
#include "support/test.h"

struct direction {
	uint8_t bytes[16384];
	size_t len;
	size_t frame_len;
	struct mpa_frame frame;
};

#define RPING [RDMAP_SEND] = 12, [RDMAP_READ_REQUEST] = 3, [RDMAP_READ_RESPONSE] = 3

static const struct {
	const char *name;
	enum mpa_revision revision;
	bool crc;
	const char *reply_data;
	unsigned int segments[16]; /* by opcode, as tshark counts them */
} recordings[] = {
	{ "rping", 2, false, "", { RPING, [RDMAP_WRITE] = 3 } },
	{ "rping-crc", 2, true, "", { RPING, [RDMAP_WRITE] = 3 } },
	{ "rping-p2p", 2, false, "", { RPING, [RDMAP_WRITE] = 4 } },
	{ "rping-4000-crc", 2, true, "", { 3, 1, 3, 4 } },
	{ "rping-mpa-v1", 1, false, "", { [RDMAP_SEND] = 1 } },
	{ "ucmatose", 2, false, "", { [RDMAP_SEND] = 6 } },
	{ "ucmatose-mpa-v1", 1, false, "", { [RDMAP_SEND] = 6 } },
	{ "accept-private-data", 2, false, "4142434445", { 0 } },
	{ "reject-private-data", 2, false, "41424344454647", { 0 } },
	{ "terminate-bad-rkey", 2, false, "", { [RDMAP_WRITE] = 1, [RDMAP_TERMINATE] = 1 } },
	{ "terminate-no-receive", 2, false, "", { [RDMAP_SEND] = 1, [RDMAP_TERMINATE] = 1 } },
};

static void load(const char *name, struct direction directions[2])
{
	char path[PATH_MAX];
	char line[4096];

	snprintf(path, sizeof(path), TEST_SRCDIR "/tests/data/siw/%s.hex", name);

	FILE *const file = fopen(path, "re");
	ck_assert_ptr_nonnull(file);
	while (fgets(line, sizeof(line), file)) {
		struct direction *const to = &directions[*line == '>' ? MPA_REQUEST : MPA_REPLY];
		const struct bytes segment = hex(line + 1);

		memcpy(to->bytes + to->len, segment.data, segment.len);
		to->len += segment.len;
	}
	fclose(file);
}

static void decode_frame(struct direction *direction, enum mpa_frame_kind kind)
{
	enum mpa_status status = MPA_INCOMPLETE;

	for (size_t len = 0; status == MPA_INCOMPLETE && len <= direction->len; len++)
		status = mpa_frame_decode(kind, direction->bytes, len, &direction->frame,
		                          &direction->frame_len);
	ck_assert_int_eq(status, MPA_OK);
}

static void count_segments(struct direction *direction, bool crc, unsigned int segments[16])
{
	struct mpa_stream stream = { .crc = crc };
	size_t start = direction->frame_len;
	struct ddp_header header;
	struct mpa_fpdu fpdu;

	for (size_t end = start; end <= direction->len; end++) {
		const enum mpa_status status =
			mpa_fpdu_decode(&stream, direction->bytes + start, end - start, &fpdu);

		if (status == MPA_INCOMPLETE)
			continue;
		ck_assert_int_eq(status, MPA_OK);
		ck_assert_int_eq(ddp_header_decode(fpdu.ulpdu, fpdu.ulpdu_len, &header),
		                 ERROR_NONE);
		segments[header.opcode]++;
		start = end;
	}
	ck_assert_uint_eq(start, direction->len);
}

START_TEST(a_recording_decodes)
{
	static struct direction directions[2];
	const struct mpa_frame *const reply = &directions[MPA_REPLY].frame;
	unsigned int segments[16] = { 0 };

	load(recordings[_i].name, directions);
	decode_frame(&directions[MPA_REQUEST], MPA_REQUEST);
	decode_frame(&directions[MPA_REPLY], MPA_REPLY);
	ck_assert_int_eq(reply->revision, recordings[_i].revision);
	ck_assert_int_eq(reply->crc, recordings[_i].crc);
	ck_assert_int_eq(reply->rejected, strstr(recordings[_i].name, "reject") != NULL);
	assert_bytes(reply->private_data, reply->private_data_len, recordings[_i].reply_data);
	count_segments(&directions[MPA_REQUEST], reply->crc, segments);
	count_segments(&directions[MPA_REPLY], reply->crc, segments);
	ck_assert_mem_eq(segments, recordings[_i].segments, sizeof(segments));
}

void add_tests(TCase *tests)
{
	add_table_test(tests, a_recording_decodes, recordings);
}
