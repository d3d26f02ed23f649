/* SPDX-License-Identifier: BSD-2-Clause */
/* Every Terminate that a peer can provoke, over TCP and through shared memory. */
#include <string.h>
#include <unistd.h>

#include "common/bytes.h"
#include "support/peer.h"
#include "support/translate.h"

/* The peer's region has 64 bytes at address 0x1000. Receives have 16 bytes, and Reads 8. */
enum {
	REGION_AT = 4096,
	WATCHED_LEN = 3 * 4096,
};

enum key {
	GOOD,
	DEREGISTERED,
	FOREIGN,
	LOCAL_ONLY,
	READ_ONLY,
	WRITE_ONLY,
};

/* What the server has posted, besides a spare receive; and whether the offence fails that. */
enum scene {
	PLAIN,
	NO_RECEIVE,
	SHORT_RECEIVE,
	BAD_RECEIVE,
	READING,
	FAILED_READ,
	FAILED_ATOMIC,
};

#define AT(address) "KKKKKKKK 00000000" #address
#define AT_THE_TOP "KKKKKKKK ffffffff fffffff8"
#define EIGHT " 0102030405060708"
#define FIRST "00000001 00000000"
#define READ_OF(len) READ FIRST "00000001 Z*8 " #len
#define ATOMIC(op) "414a 00000000 00000001" FIRST #op "00000001"
#define OPERANDS EIGHT "Z*24"
#define ATOMIC_RESPONSE "414b 00000000 00000003" FIRST

/* A good segment that may come before it places nothing but zeros. */
static const struct offence {
	uint16_t code;
	const char *hex; /* with the key for KKKKKKKK */
	enum key key;
	enum scene scene;
	const char *before;
} offences[] = {
	{ 0x0000, .hex = SEND FIRST EIGHT, .scene = BAD_RECEIVE },
	{ 0x0100, .hex = READ_OF(00000008) AT(00001000), .key = DEREGISTERED },
	{ 0x0100, .hex = ATOMIC(00000000) AT(00001000) OPERANDS, .key = DEREGISTERED },
	{ 0x0101, .hex = READ_OF(00000041) AT(00001000) },
	{ 0x0101, .hex = READ_OF(00000001) AT(00000fff) },
	{ 0x0101, .hex = READ_OF(ffffffff) AT(00001001) },
	{ 0x0101, .hex = ATOMIC(00000000) AT(00001040) OPERANDS },
	{ 0x0102, .hex = READ_OF(00000008) AT(00001000), .key = WRITE_ONLY },
	{ 0x0102, .hex = ATOMIC(00000002) AT(00001000) OPERANDS, .key = WRITE_ONLY },
	{ 0x0103, .hex = READ_OF(00000008) AT(00001000), .key = FOREIGN },
	{ 0x0104, .hex = READ_OF(00001010) AT_THE_TOP },
	{ 0x0109, .hex = "4144 KKKKKKKK 00000000" FIRST, .key = LOCAL_ONLY },
	{ 0x0109, .hex = "4146 KKKKKKKK 00000000" FIRST, .key = FOREIGN },
	{ 0x0205, .hex = "c180" AT(00001000) EIGHT },
	{ 0x0205, .hex = "4103 00000000 00000000" FIRST EIGHT },
	{ 0x0206, .hex = "414c 00000000 00000000" FIRST EIGHT },
	{ 0x0206, .hex = "414d 00000000 00000000" FIRST EIGHT }, /* ours, from a stranger */
	{ 0x0206, .hex = "414f 00000000 00000003" FIRST },
	{ 0x0206, .hex = "c143" AT(00001000) EIGHT },
	{ 0x0206, .hex = "4140 KKKKKKKK 00000000" FIRST EIGHT },
	{ 0x0206, .hex = ATOMIC(00000001) AT(00001000) OPERANDS },
	{ 0x0206, .hex = ATOMIC_RESPONSE "00000001" EIGHT },
	{ 0x0207, .hex = READ FIRST },
	{ 0x0207, .hex = READ_OF(00000008) AT(00001000) "00" },
	{ 0x0207, .hex = ATOMIC(00000000) AT(00001004) OPERANDS },
	{ 0x0207, .hex = "4148 00000000 00000000" FIRST "01020304" },
	{ 0x0207, .hex = ATOMIC_RESPONSE "00000001" EIGHT, .scene = FAILED_READ },
	{ 0x0207, .hex = ATOMIC_RESPONSE "00000001" EIGHT EIGHT, .scene = FAILED_ATOMIC },
	{ 0x0207, .hex = ATOMIC_RESPONSE "00000002" EIGHT, .scene = FAILED_ATOMIC },
	{ 0x1100, .hex = WRITE AT(00001000) EIGHT, .key = DEREGISTERED },
	{ 0x1100, .hex = WRITE AT(00001000) EIGHT, .key = READ_ONLY },
	{ 0x1100, .hex = WRITE AT(00001000) EIGHT, .key = LOCAL_ONLY },
	{ 0x1100, .hex = WRITE "00000001 Z*8" EIGHT, .scene = READING }, /* to the Read's sink */
	{ 0x1100, .hex = RESPONSE AT(00001000) EIGHT },
	{ 0x1100, .hex = RESPONSE AT(00001000) EIGHT, .scene = FAILED_READ },
	{ 0x1100, .hex = RESPONSE "00000001 Z*8" EIGHT, .scene = FAILED_ATOMIC },
	{ 0x1101, .hex = WRITE AT(00001039) EIGHT },
	{ 0x1101, .hex = WRITE AT(00000fff) EIGHT },
	{ 0x1101, .hex = WRITE AT(00001040) "01", .before = WRITE_PART AT(00001000) "Z*64" },
	{ 0x1101, .hex = RESPONSE "00000001 Z*8" EIGHT "09", .scene = FAILED_READ },
	{ 0x1101, .hex = RESPONSE "00000001 Z*8 01", .scene = FAILED_READ },
	{ 0x1101, .hex = RESPONSE "00000001 ffffffff fffffff8" EIGHT, .scene = FAILED_READ },
	{ 0x1101, .hex = RESPONSE_PART "00000001 Z*7 08" EIGHT, .scene = FAILED_READ,
	  .before = RESPONSE_PART "00000001 Z*8 Z*8" },
	{ 0x1102, .hex = WRITE AT(00001000) EIGHT, .key = FOREIGN },
	{ 0x1103, .hex = WRITE AT_THE_TOP EIGHT EIGHT },
	{ 0x1104, .hex = "c240" AT(00001000) EIGHT },
	{ 0x1201, .hex = "4143 00000000 00000004" FIRST EIGHT },
	{ 0x1201, .hex = "4143 00000000 00000001" FIRST EIGHT },
	{ 0x1202, .hex = SEND FIRST EIGHT, .scene = NO_RECEIVE },
	{ 0x1203, .hex = SEND "00000002 00000000" EIGHT },
	{ 0x1203, .hex = SEND "00000000 00000000" EIGHT },
	{ 0x1204, .hex = SEND "00000001 00000008" EIGHT },
	{ 0x1204, .hex = SEND "00000001 fffffffc" EIGHT, .before = SEND_PART FIRST "Z*8" },
	{ 0x1205, .hex = SEND FIRST EIGHT EIGHT "11", .scene = SHORT_RECEIVE },
	{ 0x1205, .hex = SEND "00000001 00000010 01", .scene = SHORT_RECEIVE,
	  .before = SEND_PART FIRST "Z*16" },
	{ 0x1206, .hex = "4043 00000000 00000000" FIRST EIGHT },
	{ 0x2003, .hex = "c1" },
	{ 0x2003, .hex = WRITE "KKKKKKKK 00000000 000010" },
	{ 0x2003, .hex = SEND "00000001 000000" },
};

static struct bytes with_key(const char *text, uint32_t key)
{
	const char *const place = strchr(text, 'K');
	char filled[256];

	if (!place)
		return hex(text);
	snprintf(filled, sizeof(filled), "%.*s%08x%s", (int)(place - text), text, key, place + 8);
	return hex(filled);
}

static void say_with_key(const char *text, uint32_t key)
{
	const struct bytes segment = with_key(text, key);

	peer_send(segment.data, segment.len);
}

static uint32_t make_key(enum key key)
{
	static const unsigned int rights[] = {
		[GOOD] = ALL_ACCESS,
		[DEREGISTERED] = ALL_ACCESS,
		[FOREIGN] = ALL_ACCESS,
		[LOCAL_ONLY] = IBV_ACCESS_LOCAL_WRITE,
		[READ_ONLY] = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ,
		[WRITE_ONLY] = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE,
	};
	struct ibv_pd *const pd = key == FOREIGN ? ibv_alloc_pd(server.id->verbs) : server.id->pd;
	struct ibv_mr *const mr =
		ibv_reg_mr_iova2(pd, server.memory + REGION_AT, 64, 0x1000, rights[key]);
	const uint32_t rkey = mr->rkey;

	if (key == DEREGISTERED)
		ibv_dereg_mr(mr);
	return rkey;
}

static bool has_request(enum scene scene)
{
	return scene == READING || scene == FAILED_READ || scene == FAILED_ATOMIC;
}

static void set_scene(enum scene scene)
{
	if (scene != NO_RECEIVE) {
		post_receive(&server, scene == BAD_RECEIVE ? LEN + 1 : 16);
		post_receive(&server, 16);
	}
	if (has_request(scene)) {
		post_send(&server,
		          scene == FAILED_ATOMIC ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_RDMA_READ,
		          8, server.mr);
		ck_assert_uint_gt(peer_receive(), 0);
	}
}

static void expect_all_work_to_end(enum scene scene)
{
	if (has_request(scene))
		expect_completion(&server,
		                  scene == READING ? IBV_WC_WR_FLUSH_ERR : IBV_WC_BAD_RESP_ERR);
	if (scene == SHORT_RECEIVE)
		expect_completion(&server, IBV_WC_LOC_LEN_ERR);
	else if (scene == BAD_RECEIVE)
		expect_completion(&server, IBV_WC_LOC_PROT_ERR);
	else if (scene != NO_RECEIVE)
		expect_completion(&server, IBV_WC_WR_FLUSH_ERR);
	if (scene != NO_RECEIVE)
		expect_completion(&server, IBV_WC_WR_FLUSH_ERR);
	ck_assert_int_eq(ibv_poll_cq(server.cq, 1, &(struct ibv_wc){ 0 }), 0);
}

static void expect_ending(uint16_t code)
{
	static const uint8_t zeros[WATCHED_LEN];

	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	ck_assert_int_eq(state_of(&server), IBV_QPS_ERR);
	ck_assert_uint_eq(await_reason(&server, IWCM_REASON_TERMINATE_SENT).terminate, code);
	peer_close();
	expect(&server, RDMA_CM_EVENT_TIMEWAIT_EXIT);
	ck_assert(memcmp(server.memory, zeros, WATCHED_LEN) == 0);
	expect_bystander_unharmed();
}

/* RFC 5040 section 4.8: the length and the headers of the segment at fault. */
static void expect_quote(uint16_t code, const struct bytes *segment, size_t terminate_len)
{
	const uint8_t *const control = peer.received + 18;
	const bool whole = code >> 8 == 0x01 && segment->data[1] == 0x41;
	const size_t header_len = segment->data[0] & 0x80 ? 14 : 18;
	const size_t quoted = whole ? segment->len : header_len;

	if (code == 0x0000 || code >> 8 == 0x20) {
		assert_bytes(control + 2, terminate_len - 20, "0000");
		return;
	}
	assert_bytes(control + 2, 2, whole ? "e000" : "c000");
	ck_assert_uint_eq(get_be16(control + 4), segment->len);
	ck_assert_uint_eq(terminate_len, 24 + quoted);
	ck_assert_mem_eq(control + 6, segment->data, quoted);
}

#define SETTINGS PEER_SETTINGS, "data.receive_wait=0", "timeouts.timewait=0"

/* The others are faults in what only DDP has. */
static bool has_native_form(const struct offence *offence)
{
	const struct bytes segment = with_key(offence->hex, 0);

	return offence->code != ERROR_MSN &&
	       translate(segment.data, segment.len, &(struct bytes){ 0 });
}

START_TEST(an_offence_gets_its_terminate_and_ends_only_that_connection)
{
	const struct offence *const offence = &offences[_i];
	const enum carrier last = has_native_form(offence) ? OVER_MEMORY : OVER_TCP;

	start_with_bystander(ARGS(SETTINGS));
	for (enum carrier carrier = 0; carrier <= last; carrier++) {
		peer_connect(carrier);

		const uint32_t key = make_key(offence->key);
		const uint32_t good_key = make_key(GOOD);
		const struct bytes segment = with_key(offence->hex, key);

		set_scene(offence->scene);
		if (offence->before)
			say_with_key(offence->before, key);
		peer_send(segment.data, segment.len);
		say_with_key(WRITE AT(00001000) EIGHT, good_key); /* too late */

		const size_t terminate_len = peer_expect_terminate(offence->code);
		if (carrier == OVER_TCP)
			expect_quote(offence->code, &segment, terminate_len);
		expect_all_work_to_end(offence->scene);
		expect_ending(offence->code);
	}
}

static const struct {
	uint16_t code;
	const char *hex;
} native_offences[] = {
	{ 0x0205, SEND FIRST EIGHT }, /* DDP */
	{ 0x0206, "fc Z*11" },
	{ 0x0206, "24 Z*11" }, /* an ACK, under iWARP's rules */
	{ 0x2003, "00" },
	{ 0x2003, "04 Z*18" },
};

START_TEST(so_does_a_bad_native_frame)
{
	const struct bytes frame = hex(native_offences[_i].hex);

	start_with_bystander(ARGS(SETTINGS));
	peer_connect(OVER_MEMORY);
	set_scene(PLAIN);
	peer_send_frame(frame.data, frame.len);
	peer_expect_terminate(native_offences[_i].code);
	expect_all_work_to_end(PLAIN);
	expect_ending(native_offences[_i].code);
}

enum damage {
	EMPTY_FPDU,
	BAD_CRC,
	BAD_MARKER,
	DAMAGE_COUNT,
};

START_TEST(so_does_a_damaged_fpdu)
{
	const uint16_t code = _i == BAD_CRC ? 0x2002 : 0x2003;

	start_with_bystander(
		ARGS(SETTINGS, _i == BAD_MARKER ? "mpa.markers=yes" : "mpa.markers=no"));
	peer_connect(OVER_TCP);
	set_scene(PLAIN);
	peer.out.crc = _i != BAD_CRC;
	if (_i == EMPTY_FPDU)
		peer_send("", 0);
	else if (_i == BAD_MARKER)
		raw_send(peer.fd, "00000004 000e" WRITE "00000001 Z*8 b21886db");
	else
		say_with_key(WRITE AT(00001000) EIGHT, make_key(GOOD));
	peer_expect_terminate(code);
	expect_all_work_to_end(PLAIN);
	expect_ending(code);
}

/* The Responses are too long to get out before the last request has come. */
START_TEST(so_do_too_many_reads)
{
	start_with_bystander(ARGS(SETTINGS));
	peer_connect(_i);
	set_scene(PLAIN);
	for (uint32_t msn = 1; msn <= 128 + 8; msn++)
		peer_read(msn, server.mr, LEN);
	expect_all_work_to_end(PLAIN);
	peer_expect_terminate(0x0207);
	expect_ending(0x0207);
}

START_TEST(so_do_more_sends_than_the_cq_holds)
{
	start_with_bystander(ARGS(SETTINGS));
	peer_connect(_i);
	for (unsigned int msn = 1; msn <= (unsigned int)server.cq->cqe + 1; msn++) {
		post_receive(&server, 16);
		peer_say(SEND "%08x 00000000", msn);
	}
	peer_expect_terminate(0x0000);
	expect_async(server.id->verbs, IBV_EVENT_CQ_ERR, server.cq);
	expect_ending(0x0000);
}

static const struct {
	const char *private_data; /* behind its length */
	uint16_t code;
} unusable_replies[] = {
	{ "0004 8010 4100", 0x2006 },       /* an ORD of 256 */
	{ "0004 8010 8010", 0x2007 },       /* the Write RTR alone */
	{ "0104 8010 4010 Z*256", 0x2005 }, /* more than rdma_cm can carry */
};

START_TEST(so_does_a_reply_that_cannot_be_used)
{
	start_with_bystander(ARGS(SETTINGS));

	const int raw_listener = raw_listen(&address);
	dial(NULL);
	peer = (struct peer){ .fd = raw_accept(raw_listener), .in.crc = true };
	ck_assert_int_eq(recv(peer.fd, peer.received, 24, MSG_WAITALL), 24);
	raw_send(peer.fd, REPLY_KEY "50 02");
	raw_send(peer.fd, unusable_replies[_i].private_data);
	peer_expect_terminate(unusable_replies[_i].code);
	expect(&client, RDMA_CM_EVENT_CONNECT_ERROR);
	expect_bystander_unharmed();
}

static const char *const odd_terminates[] = {
	TERMINATE,
	TERMINATE "12",
	TERMINATE "ffff e000 ffff",
	"0147 ffffffff ffffffff ffffffff ffffffff 1202 c000 Z*1000",
};

START_TEST(a_terminate_is_never_answered)
{
	start_with_bystander(ARGS(SETTINGS));
	for (size_t i = 0; i < ARRAY_LEN(odd_terminates); i++) {
		peer_connect(_i);
		set_scene(READING);
		peer_say("%s", odd_terminates[i]);
		ck_assert_uint_eq(peer_receive(), 0);
		expect_all_work_to_end(READING);
		expect(&server, RDMA_CM_EVENT_DISCONNECTED);
		await_reason(&server, IWCM_REASON_TERMINATE_RECEIVED);
		peer_close();
		expect(&server, RDMA_CM_EVENT_TIMEWAIT_EXIT);
	}
	expect_bystander_unharmed();
}

/* The first of siw's is from a recording. The others follow its struct iwarp_terminate. */
static const struct {
	const char *control;
	uint16_t code;
	enum ibv_wc_status status;
} answers_to_a_read[] = {
	{ "0100 e000", 0x0100, IBV_WC_REM_ACCESS_ERR },
	{ "01ff 0000", 0x01ff, IBV_WC_REM_ACCESS_ERR },
	{ "1000 0000", 0x1000, IBV_WC_WR_FLUSH_ERR },
	{ "2006 0000", 0x2006, IBV_WC_WR_FLUSH_ERR },
	{ "2102 0300", 0x1202, IBV_WC_WR_FLUSH_ERR },
	{ "1000 0700", 0x0100, IBV_WC_REM_ACCESS_ERR },
	{ "1001 0000", 0x0101, IBV_WC_REM_ACCESS_ERR },
	{ "2006 0300", 0x0206, IBV_WC_WR_FLUSH_ERR },
	{ "0202 0000", 0x2002, IBV_WC_WR_FLUSH_ERR },
	{ "7777 0700", 0x7777, IBV_WC_WR_FLUSH_ERR },
};

START_TEST(a_terminate_is_understood_in_the_rfc_s_form_and_in_siw_s)
{
	start_with_bystander(ARGS(SETTINGS));
	peer_connect(OVER_TCP);
	set_scene(READING);
	peer_say(TERMINATE "%s", answers_to_a_read[_i].control);
	expect_completion(&server, answers_to_a_read[_i].status);
	ck_assert_uint_eq(await_reason(&server, IWCM_REASON_TERMINATE_RECEIVED).terminate,
	                  answers_to_a_read[_i].code);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	add_table_test(tests, an_offence_gets_its_terminate_and_ends_only_that_connection,
	               offences);
	add_table_test(tests, so_does_a_bad_native_frame, native_offences);
	tcase_add_loop_test(tests, so_does_a_damaged_fpdu, 0, DAMAGE_COUNT);
	tcase_add_loop_test(tests, so_do_too_many_reads, 0, CARRIER_COUNT);
	tcase_add_loop_test(tests, so_do_more_sends_than_the_cq_holds, 0, CARRIER_COUNT);
	add_table_test(tests, so_does_a_reply_that_cannot_be_used, unusable_replies);
	tcase_add_loop_test(tests, a_terminate_is_never_answered, 0, CARRIER_COUNT);
	add_table_test(tests, a_terminate_is_understood_in_the_rfc_s_form_and_in_siw_s,
	               answers_to_a_read);
}
