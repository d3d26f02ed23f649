/* SPDX-License-Identifier: BSD-2-Clause */
/* The socket ABI spoken by hand: bad commands, an older client and a newer daemon. */
#include <errno.h>
#include <iwcm/abi.h>
#include <iwcm/inspect.h>
#include <pthread.h>
#include <string.h>

#include "common/packet.h"
#include "support/channels.h"

static int raw_call(int link, uint16_t op, const void *body, size_t len, int fd)
{
	struct iwcm_abi_header header = { .op = op, .flags = IWCM_ABI_WANT_REPLY, .handle = 2 };
	const struct iovec parts[] = { { &header, sizeof(header) }, { (void *)body, len } };

	ck_assert_int_eq(packet_send(link, parts, 2, fd, 0), 0);
	ck_assert_int_ge(packet_receive(link, parts, 1, &fd, 0), sizeof(header));
	return header.status;
}

START_TEST(a_bad_command_leaves_the_link_usable)
{
	const int link = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	const struct iwcm_abi_listen body = { 0 };
	struct sockaddr_un path;

	start(DEFAULTS);
	packet_address(&path, rig_path("socket"));
	ck_assert_int_eq(connect(link, (struct sockaddr *)&path, sizeof(path)), 0);
	ck_assert_int_eq(raw_call(link, IWCM_ABI_QUERY, NULL, 0, -1), -EPROTO);
	ck_assert_int_eq(raw_call(link, IWCM_ABI_HELLO, (uint32_t[]){ 98, 99 }, 8, -1),
	                 -EPROTONOSUPPORT);
	ck_assert_int_eq(raw_call(link, IWCM_ABI_HELLO, (uint32_t[]){ 2, 99 }, 8, -1), 0);
	ck_assert_int_eq(raw_call(link, 999, NULL, 0, -1), -EINVAL);
	ck_assert_int_eq(raw_call(link, IWCM_ABI_LISTEN, &body, 1, -1), -EINVAL);
	ck_assert_int_eq(raw_call(link, IWCM_ABI_LISTEN, &body, sizeof(body), link), -ENOTSOCK);
	ck_assert_int_eq(raw_call(link, IWCM_ABI_LISTEN, &body, sizeof(body), raw_listen(&address)),
	                 0);
}

START_TEST(a_client_of_version_1_establishes_with_a_bare_command)
{
	const int link = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	const struct iwcm_abi_params params = { .rtr_set = IWCM_RTR_READ };
	struct iwcm_abi_header header = { .op = IWCM_ABI_ACCEPT, .handle = 1 };
	const struct iovec accept[] = { { &header, sizeof(header) },
		                        { (void *)&params, sizeof(params) } };
	struct sockaddr_un path;

	start(DEFAULTS);
	packet_address(&path, rig_path("socket"));
	ck_assert_int_eq(connect(link, (struct sockaddr *)&path, sizeof(path)), 0);
	ck_assert_int_eq(raw_call(link, IWCM_ABI_HELLO, (uint32_t[]){ 1, 1 }, 8, -1), 0);
	ck_assert_int_eq(raw_call(link, IWCM_ABI_LISTEN, &(struct iwcm_abi_listen){ 0 }, 8,
	                          raw_listen(&address)),
	                 0);
	dial(&(struct iwcm_conn_param){ .rtr_set = IWCM_RTR_READ });
	await_state(IWCM_STATE_MPAREQ_RCVD);
	packet_send(link, accept, 2, -1, 0);

	const uint64_t number = await_state(IWCM_STATE_ACCEPTING).number;
	struct iwcm_id_detail detail;
	header = (struct iwcm_abi_header){ .op = IWCM_ABI_NOTIFY, .handle = 1 };
	packet_send(link, accept, 1, -1, 0);
	raw_call(link, IWCM_ABI_QUERY, NULL, 0, -1); /* so that the other has been served */
	ck_assert_int_eq(iwcm_show_id(client, number, &detail), 0);
	ck_assert_int_eq(detail.info.state, IWCM_STATE_TSA);
}

static void *answer_as_a_newer_daemon(void *listening)
{
	const int link = raw_accept(*(int *)listening);
	struct iwcm_abi_header header;
	struct iwcm_abi_versions versions;
	const struct iovec parts[] = { { &header, sizeof(header) },
		                       { &versions, sizeof(versions) } };
	int fd;

	packet_receive(link, parts, 2, &fd, 0);
	header.status = -EPROTONOSUPPORT;
	versions = (struct iwcm_abi_versions){ 7, 9 };
	packet_send(link, parts, 2, -1, 0);
	return NULL;
}

START_TEST(a_version_out_of_range_is_named_with_ours)
{
	int listening = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	struct sockaddr_un path;
	pthread_t thread;

	packet_address(&path, rig_path("socket"));
	ck_assert(bind(listening, (struct sockaddr *)&path, sizeof(path)) == 0 &&
	          listen(listening, 1) == 0);
	pthread_create(&thread, NULL, answer_as_a_newer_daemon, &listening);
	ck_assert(!iwcm_open(NULL, 0) && errno == EPROTONOSUPPORT);
	ck_assert_ptr_nonnull(
		strstr(iwcm_open_error(), "versions 7 to 9, and this program 1 to 2"));
	pthread_join(thread, NULL);
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	tcase_add_test(tests, a_bad_command_leaves_the_link_usable);
	tcase_add_test(tests, a_client_of_version_1_establishes_with_a_bare_command);
	tcase_add_test(tests, a_version_out_of_range_is_named_with_ours);
}
