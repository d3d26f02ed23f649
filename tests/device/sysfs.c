/* SPDX-License-Identifier: BSD-2-Clause */
/* The device's files through each call of libc, and the tree in which they are kept. */
#include <arpa/inet.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <net/if.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "support/device.h"

#define CLASS "/sys/class/infiniband"
#define DEVICE CLASS "/iwcm0"
#define FILE_PATH DEVICE "/ports/1/link_layer"
#define FILE_TEXT "Ethernet\n"

/* By name, since the headers rename some of these calls and lack others. */
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define CALL(type, name, parameters) ((type(*) parameters)find(name))

enum {
	RACERS = 8,
};

static void *find(const char *name)
{
	void *const function = dlsym(RTLD_DEFAULT, name);

	ck_assert_ptr_nonnull(function);
	return function;
}

static const char *text_in(int fd)
{
	static char text[128];

	ck_assert_int_ge(fd, 0);

	const ssize_t len = read(fd, text, sizeof(text) - 1);
	ck_assert_int_ge(len, 0);
	text[len] = '\0';
	close(fd);
	return text;
}

static const char *text_of(const char *path)
{
	return text_in(open(path, O_RDONLY));
}

static bool is_readable(void)
{
	const int fd = open(FILE_PATH, O_RDONLY);
	char text[sizeof(FILE_TEXT)];

	return read(fd, text, sizeof(text)) == sizeof(text) - 1 && close(fd) == 0;
}

/* The name has "%s" where its twin for 64-bit offsets has "64". */
static const char *twin(const char *pattern, int which)
{
	static char name[32];
	const char *const gap = strchr(pattern, '%');

	snprintf(name, sizeof(name), "%.*s%s%s", (int)(gap - pattern), pattern, which ? "64" : "",
	         gap + 2);
	return name;
}

START_TEST(each_way_of_opening_reads_the_file)
{
	ck_assert_str_eq(text_in(CALL(int, twin("open%s", _i), (const char *, int, ...))(FILE_PATH,
	                                                                                 O_RDONLY)),
	                 FILE_TEXT);
	ck_assert_str_eq(text_in(CALL(int, twin("__open%s_2", _i), (const char *, int))(FILE_PATH,
	                                                                                O_RDONLY)),
	                 FILE_TEXT);
	ck_assert_str_eq(text_in(CALL(int, twin("openat%s", _i),
	                              (int, const char *, int, ...))(-1, FILE_PATH, O_RDONLY)),
	                 FILE_TEXT);
	ck_assert_str_eq(text_in(CALL(int, twin("__openat%s_2", _i),
	                              (int, const char *, int))(-1, FILE_PATH, O_RDONLY)),
	                 FILE_TEXT);

	FILE *file =
		CALL(FILE *, twin("fopen%s", _i), (const char *, const char *))(FILE_PATH, "r");
	ck_assert_ptr_nonnull(file);
	ck_assert_str_eq(text_in(dup(fileno(file))), FILE_TEXT);
	file = CALL(FILE *, twin("freopen%s", _i), (const char *, const char *, FILE *))(FILE_PATH,
	                                                                                 "r", file);
	ck_assert_ptr_nonnull(file);
	ck_assert_str_eq(text_in(dup(fileno(file))), FILE_TEXT);
	fclose(file);
}

static void expect_type(const char *path, mode_t type, int which)
{
	union {
		struct stat plain;
		struct stat64 large;
	} results[6] = { 0 };
	struct statx extended;

	CALL(int, twin("stat%s", which), (const char *, void *))(path, &results[0]);
	CALL(int, twin("lstat%s", which), (const char *, void *))(path, &results[1]);
	CALL(int, twin("fstatat%s", which), (int, const char *, void *, int))
	(-1, path, &results[2], 0);
	CALL(int, twin("__xstat%s", which), (int, const char *, void *))(1, path, &results[3]);
	CALL(int, twin("__lxstat%s", which), (int, const char *, void *))(1, path, &results[4]);
	CALL(int, twin("__fxstatat%s", which), (int, int, const char *, void *, int))
	(1, -1, path, &results[5], 0);
	for (size_t i = 0; i < ARRAY_LEN(results); i++)
		ck_assert_msg(((which ? results[i].large.st_mode : results[i].plain.st_mode) &
		               S_IFMT) == type,
		              "call %zu on %s", i, path);
	ck_assert_int_eq(statx(-1, path, AT_SYMLINK_NOFOLLOW, STATX_TYPE, &extended), 0);
	ck_assert_uint_eq(extended.stx_mode & S_IFMT, type);
}

START_TEST(each_stat_gives_the_type)
{
	expect_type(CLASS, S_IFDIR, _i);
	expect_type(FILE_PATH, S_IFREG, _i);
	expect_type("/sys/class/infiniband_verbs/uverbs0/", S_IFDIR, _i);
	expect_type("/dev/infiniband", S_IFDIR, _i);
	expect_type("/dev/infiniband/uverbs0", S_IFCHR, _i);
	expect_type("/dev/infiniband/rdma_cm", S_IFCHR, _i);
}

START_TEST(each_scandir_lists_the_device)
{
	struct dirent **list;

	/* With "." and "..". */
	ck_assert_int_eq(CALL(int, twin("scandir%s", _i),
	                      (const char *, void *, void *, void *))(CLASS, &list, NULL, NULL),
	                 3);
	ck_assert_int_eq(
		CALL(int, twin("scandirat%s", _i),
	             (int, const char *, void *, void *, void *))(-1, CLASS, &list, NULL, NULL),
		3);
}

static int error_of(ssize_t result)
{
	return result < 0 ? errno : 0;
}

START_TEST(the_other_calls_find_the_file)
{
	DIR *const directory = opendir(DEVICE "/ports");
	char to[PATH_MAX];

	ck_assert_ptr_nonnull(directory);
	ck_assert_str_eq(text_in(openat(dirfd(directory), "1/link_layer", O_RDONLY)), FILE_TEXT);
	closedir(directory);
	ck_assert_int_eq(access("/dev/infiniband/uverbs0", R_OK | W_OK), 0);
	ck_assert_int_eq(eaccess(FILE_PATH, R_OK), 0);
	ck_assert_int_eq(euidaccess(FILE_PATH, R_OK), 0);
	ck_assert_int_eq(faccessat(AT_FDCWD, FILE_PATH, R_OK, 0), 0);
	ck_assert_int_eq(error_of(readlink(FILE_PATH, to, sizeof(to))), EINVAL);
	ck_assert_int_eq(error_of(readlinkat(AT_FDCWD, FILE_PATH, to, sizeof(to))), EINVAL);
	ck_assert_int_eq(
		error_of(CALL(ssize_t, "__readlink_chk",
	                      (const char *, char *, size_t, size_t))(FILE_PATH, to, 1, 1)),
		EINVAL);
	ck_assert_int_eq(error_of(CALL(ssize_t, "__readlinkat_chk",
	                               (int, const char *, char *, size_t, size_t))(-1, FILE_PATH,
	                                                                            to, 1, 1)),
	                 EINVAL);
	ck_assert_int_ne(error_of(getxattr(FILE_PATH, "user.none", NULL, 0)), ENOENT);
	ck_assert_int_ne(error_of(lgetxattr(FILE_PATH, "user.none", NULL, 0)), ENOENT);
	ck_assert_int_ne(error_of(listxattr(FILE_PATH, NULL, 0)), ENOENT);
	ck_assert_int_ne(error_of(llistxattr(FILE_PATH, NULL, 0)), ENOENT);
	ck_assert_int_eq(chdir(DEVICE), 0);
	ck_assert_str_eq(text_of("ports/1/link_layer"), FILE_TEXT);
}

static const struct {
	const char *path;
	const char *resolved; /* or NULL */
} resolutions[] = {
	{ DEVICE "/", DEVICE },
	{ DEVICE "//ports/./1/../../device", DEVICE "/device" },
	{ DEVICE "/..", CLASS },
	{ DEVICE "/../..", "/sys/class" },
	{ CLASS "/../infiniband_verbs/uverbs0", CLASS "_verbs/uverbs0" },
	{ "/dev/infiniband/uverbs0", "/dev/infiniband/uverbs0" },
	{ "/dev/infiniband/../null", "/dev/null" },
	{ "/dev/../dev/null", "/dev/null" },
	{ CLASS "/iwcm1", NULL },
	{ CLASS "_none", NULL },
};

START_TEST(a_resolved_path_is_one_that_programs_know)
{
	const char *const path = resolutions[_i].path;
	const char *const expected = resolutions[_i].resolved;
	char to[PATH_MAX];

	/* The way to the tree has a link in it. */
	ck_assert_int_eq(symlink(".", rig_path("link")), 0);
	setenv("XDG_RUNTIME_DIR", rig_path("link"), true);
	ck_assert_pstr_eq(canonicalize_file_name(path), expected);
	ck_assert_pstr_eq(CALL(char *, "__realpath_chk",
	                       (const char *, char *, size_t))(path, to, sizeof(to)),
	                  expected);
	ck_assert_pstr_eq(realpath(path, to), expected);
	ck_assert_pstr_eq(realpath(path, NULL), expected);
	ck_assert_int_eq(error_of(access(path, F_OK)), expected ? 0 : ENOENT);
}

START_TEST(odd_paths_get_the_kernels_answer)
{
	char path[2 * PATH_MAX] = DEVICE;

	ck_assert_int_eq(error_of(CALL(int, "access", (const char *, int))(NULL, F_OK)), EFAULT);
	ck_assert_int_eq(error_of(access("", F_OK)), ENOENT);
	memset(path + strlen(path), '/', PATH_MAX);
	ck_assert_int_eq(error_of(access(path, F_OK)), ENAMETOOLONG);
	ck_assert_ptr_null(canonicalize_file_name(path));
	ck_assert_int_ne(access(rig_path("iwcm"), F_OK), 0); /* none of that needed a tree */
}

START_TEST(the_files_cannot_be_written)
{
	ck_assert_int_eq(error_of(open(FILE_PATH, O_WRONLY)), EACCES);
	ck_assert_int_eq(error_of(open(FILE_PATH, O_RDONLY | O_TRUNC)), EACCES);
	ck_assert_int_eq(error_of(open(CLASS "/new", O_RDONLY | O_CREAT, 0600)), EACCES);
	ck_assert_ptr_null(fopen(FILE_PATH, "r+"));
	ck_assert_ptr_null(fopen(FILE_PATH, "w"));
	ck_assert_str_eq(text_of(FILE_PATH), FILE_TEXT);
	ck_assert_int_eq(error_of(open("/dev/infiniband/uverbs0", O_RDWR)), 0);
}

static const char *slot_text(const char *directory, int index)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), DEVICE "/ports/1/%s/%d", directory, index);

	char *const text = (char *)text_of(path);
	text[strcspn(text, "\n")] = '\0';
	return text;
}

START_TEST(the_files_agree_with_verbs)
{
	struct ibv_port_attr port;

	setenv("IWCM_AS", _i ? "roce" : "iwarp", true);
	ck_assert_str_eq(text_of(DEVICE "/node_type"), _i ? "1: CA\n" : "4: RNIC\n");

	struct ibv_context *const context = open_domain()->context;
	ck_assert_int_eq(ibv_query_port(context, 1, &port), 0);
	for (int i = 0; i < port.gid_tbl_len; i++) {
		struct ibv_gid_entry entry = { 0 };
		const bool is_empty = ibv_query_gid_ex(context, 1, i, &entry, 0) == ENODATA;
		struct in6_addr gid;

		ck_assert_int_eq(inet_pton(AF_INET6, slot_text("gids", i), &gid), 1);
		ck_assert_mem_eq(&gid, &entry.gid, sizeof(gid));
		if (is_empty)
			continue;
		ck_assert_str_eq(slot_text("gid_attrs/types", i), _i ? "RoCE v2" : "IB/RoCE v1");
		ck_assert_uint_eq(if_nametoindex(slot_text("gid_attrs/ndevs", i)),
		                  entry.ndev_ifindex);
	}
}

static size_t count_matches(const char *pattern)
{
	glob_t matches;

	if (glob(rig_path(pattern), 0, NULL, &matches) != 0)
		return 0;

	const size_t count = matches.gl_pathc;
	globfree(&matches);
	return count;
}

static void *read_together(void *barrier)
{
	pthread_barrier_wait(barrier);
	return is_readable() ? barrier : NULL;
}

START_TEST(racing_makers_all_read_and_leave_no_draft)
{
	pthread_barrier_t barrier;
	pthread_t threads[RACERS];

	pthread_barrier_init(&barrier, NULL, RACERS);
	for (size_t i = 0; i < RACERS; i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, read_together, &barrier), 0);
	for (size_t i = 0; i < RACERS; i++) {
		void *result;

		pthread_join(threads[i], &result);
		ck_assert_ptr_nonnull(result);
	}
	ck_assert_uint_ge(count_matches("iwcm/sysfs-*"), 1);
	ck_assert_uint_eq(count_matches("iwcm/sysfs-??????"), 0);
}

static void run_in_rig(const char *commands)
{
	struct process shell;

	ck_assert_int_eq(chdir(rig_path("")), 0);
	ck_assert_int_eq(process_run(&shell, ARGS("sh", "-ec", commands)), 0);
}

START_TEST(a_tree_that_was_removed_comes_back)
{
	ck_assert(is_readable());
	run_in_rig("rm -r iwcm");
	ck_assert(is_readable());
}

START_TEST(old_trees_go_and_nothing_else)
{
	run_in_rig("mkdir -m 700 iwcm; cd iwcm; mkdir -p sysfs-old/a sysfs-recent other/a;"
	           "ln -s ../other sysfs-old/link; touch -d yesterday sysfs-old other");
	ck_assert(is_readable());
	ck_assert_uint_eq(count_matches("iwcm/sysfs-old"), 0);
	ck_assert_uint_eq(count_matches("iwcm/sysfs-recent"), 1);
	ck_assert_uint_eq(count_matches("iwcm/other/a"), 1);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, each_way_of_opening_reads_the_file, 0, 2);
	tcase_add_loop_test(tests, each_stat_gives_the_type, 0, 2);
	tcase_add_loop_test(tests, each_scandir_lists_the_device, 0, 2);
	tcase_add_test(tests, the_other_calls_find_the_file);
	add_table_test(tests, a_resolved_path_is_one_that_programs_know, resolutions);
	tcase_add_test(tests, odd_paths_get_the_kernels_answer);
	tcase_add_test(tests, the_files_cannot_be_written);
	tcase_add_loop_test(tests, the_files_agree_with_verbs, 0, 2);
	tcase_add_test(tests, racing_makers_all_read_and_leave_no_draft);
	tcase_add_test(tests, a_tree_that_was_removed_comes_back);
	tcase_add_test(tests, old_trees_go_and_nothing_else);
}
