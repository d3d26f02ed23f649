/* SPDX-License-Identifier: BSD-2-Clause */
#include "preload/sysfs.h"

#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <rdma/ib_user_verbs.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/syscalls.h"
#include "control/personality.h"
#include "ucma/ucma.h"

#define PORT_PATH DEVICE_PATH "/ports/1"

enum {
	FILE_MODE = S_IRUSR | S_IRGRP | S_IROTH,
	DIRECTORY_MODE = FILE_MODE | S_IRWXU | S_IXGRP | S_IXOTH,
	MAX_NAME = 128,
	MAX_TEXT = 64,
};

/* After a failure the writing goes on, and only its end looks at this. */
struct writer {
	int root;
	char directory[MAX_NAME]; /* the current one, relative to root, with a slash at its end */
	bool has_failed;
};

struct text {
	char text[MAX_TEXT];
};

/* Makes a directory, with those above it, and puts the next files there. */
__attribute__((format(printf, 2, 3))) static void enter(struct writer *writer, const char *format,
                                                        ...)
{
	char path[MAX_NAME - 1];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	snprintf(writer->directory, sizeof(writer->directory), "%s/", path + 1);
	for (char *slash = writer->directory; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		if (mkdirat(writer->root, writer->directory, DIRECTORY_MODE) != 0 &&
		    errno != EEXIST)
			writer->has_failed = true;
	}
}

/* Writes a file of one line. */
__attribute__((format(printf, 3, 4))) static void put(struct writer *writer, const char *name,
                                                      const char *format, ...)
{
	char path[MAX_NAME + MAX_TEXT];
	char line[MAX_TEXT];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	snprintf(path, sizeof(path), "%s%s", writer->directory, name);

	const int fd =
		openat(writer->root, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
	size_t len = strlen(line);
	line[len++] = '\n';
	if (fd < 0 || sys_write(fd, line, len) != (ssize_t)len)
		writer->has_failed = true;
	if (fd >= 0)
		sys_close(fd);
}

static struct text decimal(unsigned int number)
{
	struct text result;

	snprintf(result.text, sizeof(result.text), "%u", number);
	return result;
}

/* Pairs of bytes with colons between, as for a GUID or a GID. */
static struct text grouped(const void *value, size_t len)
{
	const uint8_t *const bytes = value;
	struct text result;

	for (size_t i = 0, at = 0; i < len; i += 2)
		at += (size_t)snprintf(result.text + at, sizeof(result.text) - at, "%s%02x%02x",
		                       i > 0 ? ":" : "", bytes[i], bytes[i + 1]);
	return result;
}

static void write_device(struct writer *writer)
{
	const __be64 guid = htobe64(DEVICE_GUID);

	enter(writer, DEVICE_PATH);
	if (device_is_roce())
		put(writer, "node_type", "%d: CA", IBV_NODE_CA);
	else
		put(writer, "node_type", "%d: RNIC", IBV_NODE_RNIC);
	put(writer, "node_guid", "%s", grouped(&guid, sizeof(guid)).text);
	put(writer, "sys_image_guid", "%s", grouped(&guid, sizeof(guid)).text);
	put(writer, "node_desc", PACKAGE_NAME);
	put(writer, "fw_ver", PACKAGE_VERSION);
	enter(writer, DEVICE_PATH "/device");
	put(writer, "numa_node", "-1");
	enter(writer, DEVICE_PATH "/device/infiniband/" DEVICE_NAME);
	enter(writer, DEVICE_PATH "/device/infiniband_verbs/" DEVICE_VERBS_NAME);
}

static void write_port(struct writer *writer, const struct ibv_port_attr *port)
{
	const bool is_active = port->state == IBV_PORT_ACTIVE;

	enter(writer, PORT_PATH);
	put(writer, "state", "%d: %s", port->state, is_active ? "ACTIVE" : "DOWN");
	put(writer, "phys_state", "%d: %s", port->phys_state, is_active ? "LinkUp" : "Disabled");
	put(writer, "link_layer", "Ethernet");
	put(writer, "rate", "40 Gb/sec (4X QDR)");
	put(writer, "cap_mask", "0x%08x", port->port_cap_flags);
	put(writer, "lid", "0x%x", port->lid);
	put(writer, "lid_mask_count", "%d", port->lmc);
	put(writer, "sm_lid", "0x%x", port->sm_lid);
	put(writer, "sm_sl", "%d", port->sm_sl);
	enter(writer, PORT_PATH "/pkeys");
	put(writer, "0", "0x%04x", DEVICE_PKEY);
}

static void write_gids(struct writer *writer, const struct gid_table *gids)
{
	enter(writer, PORT_PATH "/gids");
	for (unsigned int i = 0; i < GID_TABLE_LEN; i++) {
		const struct in6_addr *const gid =
			i < gids->count ? &gids->entries[i].address : &in6addr_any;

		put(writer, decimal(i).text, "%s", grouped(gid, sizeof(*gid)).text);
	}
	enter(writer, PORT_PATH "/gid_attrs/types");
	for (unsigned int i = 0; i < gids->count; i++)
		put(writer, decimal(i).text, "%s", device_is_roce() ? "RoCE v2" : "IB/RoCE v1");
	enter(writer, PORT_PATH "/gid_attrs/ndevs");
	for (unsigned int i = 0; i < gids->count; i++)
		put(writer, decimal(i).text, "%s", gids->entries[i].interface_name);
}

/* Programs take a port to have one interface, so this is that of the first GID. */
static void write_interface(struct writer *writer, const struct host_address *first)
{
	enter(writer, PORT_PATH "/net/%s", first->interface_name);
	enter(writer, DEVICE_PATH "/device/net/%s", first->interface_name);
	put(writer, "ifindex", "%u", first->interface);
	put(writer, "dev_id", "0x0");
	put(writer, "dev_port", "0");
}

static void write_verbs_class(struct writer *writer)
{
	struct stat node = { 0 };

	stat(NODE_STAND_IN, &node);
	enter(writer, DEVICE_VERBS_CLASS);
	put(writer, "abi_version", "%d", IB_USER_VERBS_ABI_VERSION);
	enter(writer, DEVICE_VERBS_PATH);
	put(writer, "ibdev", DEVICE_NAME);
	put(writer, "abi_version", "1");
	put(writer, "dev", "%u:%u", major(node.st_rdev), minor(node.st_rdev));
}

/* These are for listings. A node's own path leads straight to the stand-in. */
static void write_nodes(struct writer *writer)
{
	enter(writer, NODE_DIRECTORY);
	if (symlinkat(NODE_STAND_IN, writer->root, &VERBS_NODE[1]) != 0 ||
	    symlinkat(NODE_STAND_IN, writer->root, &UCMA_DEVICE[1]) != 0)
		writer->has_failed = true;
}

bool sysfs_write(const char *root, const struct gid_table *gids, const struct ibv_port_attr *port)
{
	struct writer writer = { .root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC) };

	if (writer.root < 0)
		return false;
	write_device(&writer);
	write_port(&writer, port);
	write_gids(&writer, gids);
	write_interface(&writer, &gids->entries[0]);
	write_verbs_class(&writer);
	write_nodes(&writer);
	sys_close(writer.root);
	return !writer.has_failed;
}
