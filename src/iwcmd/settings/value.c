/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/settings/value.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>

#include "common/addr.h"
#include "common/duration.h"
#include "common/util.h"

enum {
	MAX_DURATION_MS = 24 * 60 * 60 * MS_PER_S,
	MAX_COUNT = 100000000,
	DECIMAL = 10,
	V4_BITS = 32,
	V6_BITS = 128,
};

enum list_word {
	LIST_OF_NONE,
	LIST_OF_ALL,
};

static const char separators[] = ", \t";

static bool find_word(const struct word *words, const char *text, size_t len, uint32_t *value)
{
	for (; words->text; words++) {
		if (strlen(words->text) == len && strncasecmp(words->text, text, len) == 0) {
			*value = words->value;
			return true;
		}
	}
	return false;
}

bool parse_choice(const struct kind *kind, const char *text, void *field)
{
	return find_word(kind->words, text, strlen(text), field);
}

void print_choice(const struct kind *kind, const void *field, FILE *out)
{
	const struct word *word = kind->words;

	while (word->value != *(const uint32_t *)field)
		word++;
	fputs(word->text, out);
}

static bool parse_switch(const struct kind *kind, const char *text, void *field)
{
	uint32_t value;

	if (!parse_choice(kind, text, &value))
		return false;
	*(bool *)field = value;
	return true;
}

static void print_switch(const struct kind *kind, const void *field, FILE *out)
{
	print_choice(kind, &(uint32_t){ *(const bool *)field }, out);
}

bool parse_set(const struct kind *kind, const char *text, void *field)
{
	uint32_t set = 0;

	do {
		const size_t len = strcspn(text, separators);
		uint32_t member;

		if (!find_word(kind->words, text, len, &member))
			return false;
		set |= member;
		text += len + strspn(text + len, separators);
	} while (*text);
	*(uint32_t *)field = set;
	return true;
}

void print_set(const struct kind *kind, const void *field, FILE *out)
{
	const uint32_t set = *(const uint32_t *)field;
	const char *separator = "";

	for (const struct word *word = kind->words; word->text; word++) {
		if (word->value & set || word->value == set) {
			fprintf(out, "%s%s", separator, word->text);
			separator = ", ";
		}
	}
}

static bool parse_duration(const struct kind *kind, const char *text, void *field)
{
	char *unit;
	const double number = strtod(text, &unit);

	/* strtod() would also take signs, exponents and hex. */
	if (!isdigit((unsigned char)*text) || unit != text + strspn(text, "0123456789."))
		return false;
	unit += strspn(unit, " \t");

	const uint32_t scale = duration_unit_ms(unit);
	if ((number != 0 || *unit) && scale == 0)
		return false;

	const double ms = number * scale;
	if (ms < kind->min || ms > MAX_DURATION_MS)
		return false;
	*(uint32_t *)field = (uint32_t)(ms * 2 + 1) / 2;
	return true;
}

static void print_duration(const struct kind *kind, const void *field, FILE *out)
{
	const uint32_t ms = *(const uint32_t *)field;

	(void)kind;
	if (ms % MS_PER_S == 0)
		fprintf(out, "%us", ms / MS_PER_S);
	else
		fprintf(out, "%ums", ms);
}

/* A relative path would mean something else to each daemon that reads the file. */
static bool parse_path(const struct kind *kind, const char *text, void *field)
{
	if (strcasecmp(text, "none") == 0)
		text = "";
	else if (*text != '/' || strpbrk(text, "#;\r\n"))
		return false;
	return snprintf(field, VALUE_PATH_SIZE, "%s", text) < VALUE_PATH_SIZE;
}

static void print_path(const struct kind *kind, const void *field, FILE *out)
{
	fputs(*(const char *)field ? field : "none", out);
}

static bool parse_number(const char *text, unsigned long max, unsigned long *number)
{
	char *end;

	*number = strtoul(text, &end, DECIMAL);
	return isdigit((unsigned char)*text) && !*end && *number <= max;
}

static bool parse_count(const struct kind *kind, const char *text, void *field)
{
	unsigned long count;

	if (!parse_number(text, MAX_COUNT, &count) || count < kind->min)
		return false;
	*(uint32_t *)field = (uint32_t)count;
	return true;
}

static void print_count(const struct kind *kind, const void *field, FILE *out)
{
	fprintf(out, "%u", *(const uint32_t *)field);
}

/* Items of lists */

static bool parse_ports(const struct kind *kind, const char *text, void *field)
{
	char *rest = strdupa(text);
	const char *const head = strsep(&rest, "-");
	unsigned long first;
	unsigned long last;

	if (!parse_number(head, UINT16_MAX, &first) ||
	    !parse_number(rest ? rest : head, UINT16_MAX, &last))
		return false;
	*(struct port_range *)field = (struct port_range){ (uint16_t)first, (uint16_t)last };
	return first > 0 && first <= last;
}

static void print_ports(const struct kind *kind, const void *field, FILE *out)
{
	const struct port_range *const range = field;

	fprintf(out, "%u", range->first);
	if (range->last != range->first)
		fprintf(out, "-%u", range->last);
}

static bool prefix_starts(const struct prefix *prefix, struct in6_addr address)
{
	for (unsigned int i = prefix->bits / CHAR_BIT; i < sizeof(address); i++) {
		const unsigned int kept = prefix->bits - MIN(prefix->bits, i * CHAR_BIT);

		address.s6_addr[i] &= (uint8_t) ~(UINT8_MAX >> kept);
	}
	return IN6_ARE_ADDR_EQUAL(&address, &prefix->address);
}

static bool parse_prefix(const struct kind *kind, const char *text, void *field)
{
	struct prefix *const prefix = field;
	char *length = strdupa(text);
	const char *const host = strsep(&length, "/");
	union iwcm_addr address = { .in = { .sin_family = AF_INET } };
	const bool is_v4 = inet_pton(AF_INET, host, &address.in.sin_addr) == 1;
	const unsigned long width = is_v4 ? V4_BITS : V6_BITS;
	unsigned long bits = width;

	if (is_v4)
		prefix->address = addr_as_v6(&address);
	else if (inet_pton(AF_INET6, host, &prefix->address) != 1)
		return false;
	if (length && !parse_number(length, width, &bits))
		return false;
	prefix->bits = (unsigned int)(V6_BITS - width + bits);
	return prefix_starts(prefix, prefix->address);
}

static void print_prefix(const struct kind *kind, const void *field, FILE *out)
{
	const struct prefix *const prefix = field;
	const bool is_v4 = IN6_IS_ADDR_V4MAPPED(&prefix->address);
	const unsigned int skipped = is_v4 ? V6_BITS - V4_BITS : 0;
	char text[INET6_ADDRSTRLEN];

	inet_ntop(is_v4 ? AF_INET : AF_INET6, prefix->address.s6_addr + skipped / CHAR_BIT, text,
	          sizeof(text));
	fprintf(out, "%s/%u", text, prefix->bits - skipped);
}

static bool parse_user(const struct kind *kind, const char *text, void *field)
{
	unsigned long uid;

	if (!parse_number(text, UINT32_MAX - 1, &uid)) {
		const struct passwd *const user = getpwnam(text);

		if (!user)
			return false;
		uid = user->pw_uid;
	}
	*(uid_t *)field = (uid_t)uid;
	return true;
}

static void print_user(const struct kind *kind, const void *field, FILE *out)
{
	fprintf(out, "%u", *(const uid_t *)field);
}

static bool parse_name(const struct kind *kind, const char *text, void *field)
{
	char *name = field;

	/* An address, or a word such as "all", would pass for a host name, but is a mistake. */
	if (inet_pton(AF_INET, text, &(struct in_addr){ 0 }) == 1 || !text[strspn(text, ".")] ||
	    strcasecmp(text, "all") == 0 || strcasecmp(text, "none") == 0)
		return false;
	for (; isalnum((unsigned char)*text) || *text == '-' || *text == '.' || *text == '_';
	     text++)
		*name++ = (char)tolower((unsigned char)*text);
	*name = '\0';
	return !*text;
}

static void print_name(const struct kind *kind, const void *field, FILE *out)
{
	fputs(field, out);
}

/* Lists */

/* One of the kind's words stands alone, and for the whole list. */
static bool parse_list(const struct kind *kind, const char *text, void *field)
{
	struct list *const list = field;
	uint32_t word = LIST_OF_NONE;
	const bool is_word = parse_choice(kind, text, &word);

	list->all = word == LIST_OF_ALL;
	if (is_word) {
		list->count = 0;
		return true;
	}
	do {
		const size_t len = strcspn(text, separators);
		char item[VALUE_NAME_SIZE];

		if (len == 0 || len >= sizeof(item) || list->count == VALUE_LIST_LEN)
			return false;
		*(char *)mempcpy(item, text, len) = '\0';
		if (parse_choice(kind, item, &word) ||
		    !kind->item->parse(kind->item, item, &list->items[list->count++]))
			return false;
		text += len + strspn(text + len, separators);
	} while (*text);
	return true;
}

static void print_list_word(const struct kind *kind, const void *field, FILE *out)
{
	const struct list *const list = field;

	print_choice(kind, &(uint32_t){ list->all ? LIST_OF_ALL : LIST_OF_NONE }, out);
}

bool list_has_port(const struct list *list, uint16_t port)
{
	for (size_t i = 0; i < list->count; i++) {
		if (list->items[i].ports.first <= port && port <= list->items[i].ports.last)
			return true;
	}
	return list->all;
}

bool list_has_address(const struct list *list, const struct in6_addr *address)
{
	for (size_t i = 0; i < list->count; i++) {
		if (prefix_starts(&list->items[i].prefix, *address))
			return true;
	}
	return list->all;
}

bool list_has_user(const struct list *list, uid_t uid)
{
	for (size_t i = 0; i < list->count; i++) {
		if (list->items[i].uid == uid)
			return true;
	}
	return list->all;
}

/* clang-format off */
const struct kind kind_timeout = {
	"a time with its unit, such as 500ms or 10s, from 1ms to 24h",
	parse_duration, print_duration, NULL, 1, NULL,
};
const struct kind kind_delay = {
	"a time with its unit, such as 500ms or 10s, from 0 to 24h",
	parse_duration, print_duration, NULL, 0, NULL,
};
const struct kind kind_switch = {
	"yes or no", parse_switch, print_switch,
	WORDS({ "yes", true }, { "on", true }, { "true", true }, { "1", true },
	      { "no", false }, { "off", false }, { "false", false }, { "0", false }), 0, NULL,
};
const struct kind kind_count = {
	"a whole number from 1 to 100000000", parse_count, print_count, NULL, 1, NULL,
};
const struct kind kind_path = {
	"none, or an absolute path without # and ;", parse_path, print_path, NULL, 0, NULL,
};

#define ITEM(parser, printer) (&(const struct kind){ .parse = (parser), .print = (printer) })

const struct kind kind_ports = {
	"none, all, or up to 64 ports and ranges, such as 7471, 18500-18599",
	parse_list, print_list_word, WORDS({ "none", LIST_OF_NONE }, { "all", LIST_OF_ALL }), 0,
	ITEM(parse_ports, print_ports),
};
const struct kind kind_prefixes = {
	"all, or up to 64 addresses and prefixes without host bits, such as 10.1.0.0/16, fd00::/8",
	parse_list, print_list_word, WORDS({ "all", LIST_OF_ALL }), 0,
	ITEM(parse_prefix, print_prefix),
};
const struct kind kind_users = {
	"none, all, or up to 64 uids and names of existing users",
	parse_list, print_list_word, WORDS({ "none", LIST_OF_NONE }, { "all", LIST_OF_ALL }), 0,
	ITEM(parse_user, print_user),
};
const struct kind kind_names = {
	"address, or up to 64 DNS names, such as node1.example.org, .cluster.example.org",
	parse_list, print_list_word, WORDS({ "address", LIST_OF_NONE }), 0,
	ITEM(parse_name, print_name),
};
/* clang-format on */
