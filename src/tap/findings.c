/* SPDX-License-Identifier: BSD-2-Clause */
#include "tap/findings.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/escape.h"
#include "common/hash.h"
#include "tap/tools.h"

enum {
	MAX_FRAMES = 16,
};

struct place {
	const void *address;
	const char *text;
	bool is_on_behalf;    /* it is in librdmacm or libibverbs, whose caller says more */
	atomic_uint silenced; /* a bit for each enum mistake */
	UT_hash_handle hh;
};

static struct place *places; /* under tools_lock */
static struct place unknown = { .text = "an unknown place" };
static _Thread_local struct place *current;
static const char *suppressions = "";
static int errors_fd = -1;

/* Each line is a pattern for "MISTAKE PLACE". */
static unsigned int suppressed_at(const char *place)
{
	unsigned int mistakes = 0;

	for (const char *line = suppressions; *line;) {
		const size_t len = strcspn(line, "\n");
		const struct phrase pattern = phrase("%.*s", (int)len, line);

		for (enum mistake mistake = 0; mistake < MISTAKE_COUNT; mistake++) {
			if (fnmatch(pattern.text,
			            phrase("%s %s", mistake_name(mistake), place).text, 0) == 0)
				mistakes |= 1U << mistake;
		}
		line += len + (line[len] != '\0');
	}
	return mistakes;
}

void findings_open(void)
{
	const char *const check = secure_getenv("IWCM_CHECK");
	const char *const patterns = secure_getenv("IWCM_SUPPRESS");

	if (check && *check == '/')
		errors_fd = open_named_file("IWCM_CHECK");
	if (patterns)
		suppressions = patterns;
	unknown.silenced = suppressed_at(unknown.text);
}

/* The offset is what addr2line wants, and lies within the call's instruction. */
static struct phrase describe_place(const void *return_address)
{
	const uintptr_t address = (uintptr_t)return_address - 1;
	struct link_map *object;
	struct phrase program = { "" };
	Dl_info symbol;

	if (!dladdr1(pointer_from(address), &symbol, (void **)&object, RTLD_DL_LINKMAP))
		return phrase("%p", return_address);
	syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program.text, sizeof(program.text) - 1);
	return phrase("%s+0x%jx%s%s", *object->l_name ? object->l_name : program.text,
	              (uintmax_t)(address - object->l_addr), symbol.dli_sname ? " in " : "",
	              symbol.dli_sname ? symbol.dli_sname : "");
}

static struct place *make_place(const void *address)
{
	const struct phrase text = describe_place(address);
	const size_t len = strlen(text.text);
	struct place *const place = calloc(1, sizeof(*place) + ESCAPED_SIZE(len));

	if (place) {
		place->address = address;
		place->text = escape((char *)(place + 1), text.text, len);
		place->is_on_behalf = strstr(place->text, "/librdmacm.so") ||
		                      strstr(place->text, "/libibverbs.so");
		place->silenced = suppressed_at(place->text);
	}
	return place;
}

/* Returns the place that is known for this address; or else adds new_place, unless it is NULL. */
static struct place *look_up(const void *address, struct place *new_place)
{
	struct place *place;

	lock_take(&tools_lock);
	HASH_FIND_PTR(places, &address, place);
	if (!place && new_place) {
		HASH_ADD_PTR(places, address, new_place);
		place = HASH_ADDED(new_place->hh) ? new_place : NULL;
	}
	lock_release(&tools_lock);
	if (place != new_place)
		free(new_place);
	return place;
}

static struct place *place_at(const void *address)
{
	struct place *const place = look_up(address, NULL);

	return place ? place : look_up(address, make_place(address));
}

static struct place *find_caller(struct place *library)
{
	void *frames[MAX_FRAMES];
	const int count = backtrace(frames, MAX_FRAMES);
	int i = 0;

	while (i < count && frames[i] != library->address)
		i++;
	while (++i < count) {
		struct place *const place = place_at(frames[i]);

		if (place && !place->is_on_behalf)
			return place;
	}
	return library;
}

void place_enter(const void *return_address)
{
	if (!current || current->address != return_address)
		current = place_at(return_address);
	if (current && current->is_on_behalf)
		current = find_caller(current);
}

struct place *place_of_call(void)
{
	return current;
}

void find(enum mistake mistake, struct place *place, struct subject subject, const char *format,
          ...)
{
	struct place *const where = place ? place : &unknown;
	const bool is_error = mistake < MISTAKE_FIRST_NOTE;
	char text[2 * PHRASE_LEN];
	va_list arguments;

	if (atomic_fetch_or(&where->silenced, 1U << mistake) & 1U << mistake)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	say_anyway(is_error ? errors_fd : -1, subject, "%s%s: %s" PLACE_MARKER "%s",
	           is_error ? ERROR_MARKER : NOTE_MARKER, mistake_name(mistake), text, where->text);
}
