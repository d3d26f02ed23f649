/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Descriptors on which a call would wait. Each would hold the daemon for far longer than a test
 * may last, so another user's connection shows that it did not.
 */
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/packet.h"
#include "support/rogue.h"

enum {
	REPEATS = 100,
};

static const struct iwcm_abi_listen listening;

static void begin(const char *const settings[])
{
	start(settings);
	listen_on(AF_INET, 0);
}

static int (*make_burden)(void) = lingering_socket;

static void pass_burden(int link, bool behind_another)
{
	struct iwcm_abi_header header = { .op = IWCM_ABI_LIST_FAULTS };
	const int fd = make_burden();
	const int other = socket(AF_INET, SOCK_STREAM, 0);
	const int fds[] = { behind_another ? other : fd, behind_another ? fd : -1 };

	require(packet_send_fds(link, &(struct iovec){ &header, sizeof(header) }, 1, fds, 0) == 0);
	close(fd);
	close(other);
}

static void with_a_command_that_takes_none(struct rogue rogue)
{
	pass_burden(rogue.commands, false);
}

static void as_one_too_many(struct rogue rogue)
{
	pass_burden(rogue.commands, true);
}

static void as_a_listener(struct rogue rogue)
{
	const int fd = make_burden();

	rogue_send(rogue.commands, COMMAND(LISTEN, 2, listening, &fd));
	close(fd);
}

static void behind_the_end_of_a_link(struct rogue rogue)
{
	require(send(rogue.commands, "x", 1, 0) == 1);
	pass_burden(rogue.commands, false);
}

static void inside_a_unix_socket(struct rogue rogue)
{
	int ends[2];

	require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
	pass_burden(ends[0], false);
	rogue_send(rogue.commands, COMMAND(LISTEN, 2, listening, &ends[1]));
	close(ends[0]);
	close(ends[1]);
}

static void in_a_link_that_is_refused(struct rogue rogue)
{
	const int link = rogue_dial();

	pass_burden(link, false);
	close(link);
}

static const struct {
	const char *name;
	void (*pass)(struct rogue rogue);
} lingerers[] = {
	{ "lingering, with a command that takes none", with_a_command_that_takes_none },
	{ "lingering, as one too many", as_one_too_many },
	{ "lingering, as a listener", as_a_listener },
	{ "lingering, behind the end of a link", behind_the_end_of_a_link },
	{ "lingering, inside a UNIX socket", inside_a_unix_socket },
	{ "lingering, in a link that is refused", in_a_link_that_is_refused },
};

START_TEST(a_lingering_socket_holds_up_nobody)
{
	struct rogue rogues[REPEATS];

	begin(ARGS("limits.links=100"));
	for (int i = 0; i < REPEATS; i++)
		rogues[i] = rogue_link();
	daemon_freeze(); /* so that the last close is the daemon's */
	for (int i = 0; i < REPEATS; i++)
		lingerers[_i].pass(rogues[i]);
	daemon_thaw();
	judge_delay(lingerers[_i].name, time_a_connection());
}

static int sentinel; /* it sees the end of the last of these */

/* A UNIX socket with the last references to thousands of connections. */
static int heavy_parcel(void)
{
	union iwcm_addr at;
	const int acceptor = raw_listen(&at);
	int ends[2];

	require(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
	for (int packet = 0; packet < 32; packet++) {
		struct packet_fds fds = { 0 };

		while (fds.count < 250) {
			fds.fds[fds.count++] = raw_connect(&at);
			fds.fds[fds.count++] = accept(acceptor, NULL, NULL);
		}
		if (packet == 0)
			sentinel = fds.fds[--fds.count];
		require(packet_send_all(ends[0], NULL, 0, &fds, MSG_DONTWAIT) == 0);
		while (fds.count > 0)
			close(fds.fds[--fds.count]);
	}
	close(ends[0]);
	return ends[1];
}

static uint64_t event_loop_ns(void)
{
	char text[64];

	snprintf(text, sizeof(text), "/proc/%d/schedstat", daemon_pid());

	FILE *const file = fopen(text, "re");
	if (!file || !fgets(text, sizeof(text), file))
		skip_test("the kernel does not tell a thread's time");
	fclose(file);
	return strtoull(text, NULL, 10);
}

START_TEST(a_close_that_is_much_work_is_not_the_event_loops)
{
	begin(ARGS("limits.links=3"));
	make_burden = heavy_parcel;

	const struct rogue rogue = rogue_link();
	rogue_link();
	rogue_link();
	daemon_freeze();
	lingerers[_i].pass(rogue);

	const uint64_t loop_before_ns = event_loop_ns();
	const uint64_t all_before_ns = processor_ns(daemon_pid());
	daemon_thaw();
	raw_expect_fin(sentinel);
	while (event_loop_ns() - loop_before_ns > (processor_ns(daemon_pid()) - all_before_ns) / 2)
		poll(NULL, 0, 2); /* the test times out if that was the loop's work */
}

static void expect_event(struct rogue rogue, enum iwcm_event_type type)
{
	struct iwcm_abi_event event;

	ck_assert_int_eq(recv(rogue.events, &event, sizeof(event), 0), sizeof(event));
	ck_assert_str_eq(iwcm_event_name(event.type), iwcm_event_name(type));
}

START_TEST(a_listener_that_is_made_blocking_holds_up_nobody)
{
	union iwcm_addr bound;
	const int fd = rogue_socket(&bound);

	begin(DEFAULTS);

	const struct rogue rogue = rogue_link();
	ck_assert_int_eq(rogue_call(rogue.commands, COMMAND(LISTEN, 2, listening, &fd)), 0);
	ck_assert_int_eq(fcntl(fd, F_SETFL, 0), 0);
	raw_send(raw_connect(&bound), OUR_REQUEST);
	expect_event(rogue, IWCM_EVENT_CONNECT_REQUEST);
	judge_delay("a blocking listener", time_a_connection());
}

/* The fault leaves time to make the socket blocking, and a full queue drops its SYN. */
START_TEST(a_connect_that_is_made_blocking_holds_up_nobody)
{
	const struct iwcm_fault late = { .kind = IWCM_FAULT_DELAY, .after_ms = 200 };
	struct iwcm_abi_connect body = { .params.timeout_ms = 10 * PATIENCE_MS };
	const int fd = socket(AF_INET, SOCK_STREAM, 0);

	ck_assert_int_eq(listen(rogue_socket(&body.remote), 0), 0);
	raw_connect(&body.remote);
	begin(DEFAULTS);

	const struct rogue rogue = rogue_link();
	ck_assert_int_eq(rogue_call(rogue.commands, COMMAND(ADD_FAULT, 0, late, NULL)), 0);
	ck_assert_int_eq(rogue_call(rogue.commands, COMMAND(CONNECT, 2, body, &fd)), 0);
	ck_assert_int_eq(fcntl(fd, F_SETFL, 0), 0);
	await_state(IWCM_STATE_SYN_SENT);
	judge_delay("a blocking connect", time_a_connection());
}

/* A FUSE server for one file. It answers the first flush, which is ours, and then goes deaf. */
static void *serve_file(void *device)
{
	static char request[FUSE_MIN_READ_BUFFER];
	const struct fuse_in_header *const in = (const void *)request;
	const int fd = *(const int *)device;

	while (read(fd, request, sizeof(request)) > 0) {
		struct fuse_init_out init = { .major = FUSE_KERNEL_VERSION,
			                      .minor = FUSE_KERNEL_MINOR_VERSION };
		struct fuse_open_out opened = { 0 };
		struct fuse_out_header out = { .unique = in->unique };
		struct iovec parts[] = { { &out, sizeof(out) }, { NULL, 0 } };

		if (in->opcode == FUSE_INIT)
			parts[1] = (struct iovec){ &init, sizeof(init) };
		else if (in->opcode == FUSE_OPEN)
			parts[1] = (struct iovec){ &opened, sizeof(opened) };
		else if (in->opcode != FUSE_FLUSH)
			out.error = -ENOSYS;
		out.len = sizeof(out) + parts[1].iov_len;
		if (writev(fd, parts, ARRAY_LEN(parts)) < 0 || in->opcode == FUSE_FLUSH)
			break;
	}
	return NULL;
}

/* Returns the server's descriptor. Closing that fails all that waits for it. */
static int mount_file(const char *name)
{
	const int device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
	char options[128];

	write_file(name, "");
	snprintf(options, sizeof(options), "fd=%d,rootmode=100000,user_id=0,group_id=0", device);
	if (device < 0 || unshare(CLONE_NEWNS) != 0 ||
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
	    mount("test", rig_path(name), "fuse", 0, options) != 0)
		skip_test("no FUSE file system can be mounted");
	return device;
}

START_TEST(a_file_whose_close_never_ends_holds_up_only_its_link)
{
	pthread_t file_server;

	begin(DEFAULTS);

	const struct rogue rogue = rogue_link();
	int device = mount_file("file");
	ck_assert_int_eq(pthread_create(&file_server, NULL, serve_file, &device), 0);

	const int fd = open(rig_path("file"), O_WRONLY | O_CLOEXEC);
	ck_assert_int_ge(fd, 0);
	daemon_freeze();
	rogue_send(rogue.commands, COMMAND(LISTEN, 2, listening, &fd));
	close(fd);
	pthread_join(file_server, NULL);
	daemon_thaw();
	/* That is the daemon's flush. */
	ck_assert_int_eq(poll(&(struct pollfd){ device, POLLIN, 0 }, 1, PATIENCE_MS), 1);
	judge_delay("a file server that is deaf", time_a_connection());
	close(device);
	ck_assert_int_eq(rogue_call(rogue.commands, BARE_COMMAND(STATS, 0, NULL)), 0);
	ck_assert_int_eq(umount2(rig_path("file"), MNT_DETACH), 0);
}

START_TEST(what_is_no_tcp_socket_is_refused_and_closed)
{
	int pipe_ends[2];

	begin(DEFAULTS);
	ck_assert_int_eq(pipe(pipe_ends), 0);

	const struct rogue rogue = rogue_link();
	const int fds[] = { socket(AF_INET, SOCK_DGRAM, 0), socket(AF_UNIX, SOCK_STREAM, 0),
		            socket(AF_INET, SOCK_RAW, IPPROTO_TCP), rogue.commands, pipe_ends[1] };
	for (size_t i = 0; i < ARRAY_LEN(fds); i++) {
		if (fds[i] >= 0)
			ck_assert_int_eq(
				rogue_call(rogue.commands, COMMAND(LISTEN, 2, listening, &fds[i])),
				-ENOTSOCK);
	}
	close(pipe_ends[1]);
	ck_assert_int_eq(read(pipe_ends[0], &(char){ 0 }, 1), 0);
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	add_table_test(tests, a_lingering_socket_holds_up_nobody, lingerers);
	add_table_test(tests, a_close_that_is_much_work_is_not_the_event_loops, lingerers);
	tcase_add_test(tests, a_listener_that_is_made_blocking_holds_up_nobody);
	tcase_add_test(tests, a_connect_that_is_made_blocking_holds_up_nobody);
	tcase_add_test(tests, a_file_whose_close_never_ends_holds_up_only_its_link);
	tcase_add_test(tests, what_is_no_tcp_socket_is_refused_and_closed);
}
