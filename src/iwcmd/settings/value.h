/* SPDX-License-Identifier: BSD-2-Clause */
/* The kinds of value that settings have: how each is read, and its one normal form. */
#ifndef IWCMD_SETTINGS_VALUE_H
#define IWCMD_SETTINGS_VALUE_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

enum {
	VALUE_PATH_SIZE = 256,
	VALUE_NAME_SIZE = 128,
	VALUE_LIST_LEN = 64,
};

struct port_range {
	uint16_t first;
	uint16_t last;
};

/* IPv4 is in its mapped form. */
struct prefix {
	struct in6_addr address;
	unsigned int bits;
};

union item {
	struct port_range ports;
	struct prefix prefix;
	uid_t uid;
	char name[VALUE_NAME_SIZE];
};

struct list {
	bool all; /* then it has no items */
	size_t count;
	union item items[VALUE_LIST_LEN];
};

struct word {
	const char *text;
	uint32_t value;
};

#define WORDS(...) ((const struct word[]){ __VA_ARGS__, { NULL, 0 } })

/* A type of setting. parse returns false, and the error quotes allowed, if the text is wrong. */
struct kind {
	const char *allowed;
	bool (*parse)(const struct kind *kind, const char *text, void *field);
	void (*print)(const struct kind *kind, const void *field, FILE *out);
	const struct word *words; /* of several with one value, the first is printed */
	uint32_t min;
	/* The kind of a list's items. parse then appends, and print is only for an empty list. */
	const struct kind *item;
};

/* For a uint32_t that is one of the kind's words, or a set of them. */
bool parse_choice(const struct kind *kind, const char *text, void *field);
void print_choice(const struct kind *kind, const void *field, FILE *out);
bool parse_set(const struct kind *kind, const char *text, void *field);
void print_set(const struct kind *kind, const void *field, FILE *out);

extern const struct kind kind_switch;              /* bool */
extern const struct kind kind_timeout, kind_delay; /* uint32_t, in milliseconds */
extern const struct kind kind_count;               /* uint32_t */
extern const struct kind kind_path;                /* char[VALUE_PATH_SIZE], empty for none */
extern const struct kind kind_ports, kind_prefixes, kind_users, kind_names; /* struct list */

bool list_has_port(const struct list *list, uint16_t port);
bool list_has_address(const struct list *list, const struct in6_addr *address);
bool list_has_user(const struct list *list, uid_t uid);

#endif
