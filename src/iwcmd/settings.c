/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/settings.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/util.h"

enum {
	MS_PER_MINUTE = 60 * MS_PER_S,
	MAX_DURATION_MS = 24 * 60 * MS_PER_MINUTE,
	NAME_LIST_LEN = 200,
};

struct word {
	const char *text;
	uint32_t value;
};

/* A kind of value. Of several words with one value, the first is the one that is printed. */
struct kind {
	const char *allowed;
	bool (*parse)(const struct kind *kind, const char *text, void *field);
	void (*print)(const struct kind *kind, const void *field, FILE *out);
	const struct word *words;
	uint32_t min;
};

struct setting {
	const char *section;
	const char *key;
	const struct kind *kind;
	size_t offset;
	const char *initial;
};

struct reading {
	struct config *config;
	const char *path;
	FILE *file;
	int line;
	bool failed;
};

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

static bool parse_choice(const struct kind *kind, const char *text, void *field)
{
	return find_word(kind->words, text, strlen(text), field);
}

static void print_choice(const struct kind *kind, const void *field, FILE *out)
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

static bool parse_set(const struct kind *kind, const char *text, void *field)
{
	static const char separators[] = ", \t";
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

static void print_set(const struct kind *kind, const void *field, FILE *out)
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
	uint32_t scale = 0;
	const double number = strtod(text, &unit);

	unit += strspn(unit, " \t");
	if (!isdigit((unsigned char)*text))
		return false;
	if ((number != 0 || *unit) && !parse_choice(kind, unit, &scale))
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

#define WORDS(...) ((const struct word[]){ __VA_ARGS__, { NULL, 0 } })

static const struct word units[] = {
	{ "ms", 1 }, { "s", MS_PER_S }, { "sec", MS_PER_S }, { "min", MS_PER_MINUTE }, { NULL, 0 },
};

/* clang-format off */
static const struct kind timeout = {
	"a time with its unit, such as 500ms or 10s, from 1ms to 1440min",
	parse_duration, print_duration, units, 1,
};
static const struct kind delay = {
	"a time with its unit, such as 500ms or 10s, from 0 to 1440min",
	parse_duration, print_duration, units, 0,
};
static const struct kind yes_no = {
	"yes or no", parse_switch, print_switch,
	WORDS({ "yes", true }, { "on", true }, { "true", true }, { "1", true },
	      { "no", false }, { "off", false }, { "false", false }, { "0", false }), 0,
};
static const struct kind revision = {
	"1 or 2", parse_choice, print_choice,
	WORDS({ "1", MPA_REVISION_1 }, { "2", MPA_REVISION_2 }), 0,
};
static const struct kind abi = {
	"1 or 2", parse_choice, print_choice,
	WORDS({ "1", IWCM_ABI_MIN_VERSION }, { "2", IWCM_ABI_MAX_VERSION }), 0,
};
static const struct kind rtr_set = {
	"none, or a list of read, write and send", parse_set, print_set,
	WORDS({ "none", MPA_RTR_NONE }, { "read", MPA_RTR_READ }, { "write", MPA_RTR_WRITE },
	      { "send", MPA_RTR_SEND }), 0,
};
static const struct kind transport = {
	"tcp", parse_choice, print_choice, WORDS({ "tcp", LOOPBACK_TCP }), 0,
};
static const struct kind level = {
	"error, info or debug", parse_choice, print_choice,
	WORDS({ "error", LOG_LEVEL_ERROR }, { "info", LOG_LEVEL_INFO },
	      { "debug", LOG_LEVEL_DEBUG }), 0,
};

#define AT(field) offsetof(struct config, field)

static const struct setting settings[] = {
	{ "mpa",      "revision",        &revision,  AT(cm.revision),        "2" },
	{ "mpa",      "crc",             &yes_no,    AT(cm.crc),             "yes" },
	{ "mpa",      "markers",         &yes_no,    AT(cm.markers),         "no" },
	{ "mpa",      "rtr",             &rtr_set,   AT(cm.rtr_set),         "read" },
	{ "mpa",      "fallback",        &yes_no,    AT(cm.fallback),        "no" },
	{ "timeouts", "request",         &timeout,   AT(cm.request_ms),      "5s" },
	{ "timeouts", "reply",           &timeout,   AT(cm.reply_ms),        "10s" },
	{ "timeouts", "answer",          &timeout,   AT(cm.answer_ms),       "60s" },
	{ "timeouts", "close",           &timeout,   AT(cm.close_ms),        "10s" },
	{ "timeouts", "timewait",        &delay,     AT(cm.timewait_ms),     "100ms" },
	{ "timeouts", "idle",            &timeout,   AT(idle_ms),            "10s" },
	{ "data",     "first_send_wait", &delay,     AT(first_send_wait_ms), "250ms" },
	{ "data",     "receive_wait",    &delay,     AT(receive_wait_ms),    "5s" },
	{ "data",     "rtr_nudge",       &delay,     AT(rtr_nudge_ms),       "200ms" },
	{ "loopback", "data",            &transport, AT(loopback_data),      "tcp" },
	{ "socket",   "abi",             &abi,       AT(abi),                "2" },
	{ "log",      "level",           &level,     AT(log_level),          "info" },
};
/* clang-format on */

static bool starts_section(size_t i)
{
	return i == 0 || strcmp(settings[i].section, settings[i - 1].section) != 0;
}

/* Lists the section's keys or, if there is no such section, the sections. */
static void report_unknown(const char *place, const char *section, const char *key)
{
	char keys[NAME_LIST_LEN] = "";
	char sections[NAME_LIST_LEN] = "";

	for (size_t i = 0; i < ARRAY_LEN(settings); i++) {
		if (strcasecmp(settings[i].section, section) == 0)
			snprintf(strchr(keys, '\0'), sizeof(keys) - strlen(keys), " %s",
			         settings[i].key);
		if (starts_section(i))
			snprintf(strchr(sections, '\0'), sizeof(sections) - strlen(sections),
			         " [%s]", settings[i].section);
	}
	if (*keys)
		log_error("%s: unknown key \"%s\" in [%s], which has:%s", place, key, section,
		          keys);
	else
		log_error("%s: \"%s\" is not in a known section; there are:%s", place, key,
		          sections);
}

static bool set(struct config *config, const char *place, const char *section, const char *key,
                const char *value)
{
	for (const struct setting *s = settings; s < settings + ARRAY_LEN(settings); s++) {
		if (strcasecmp(s->section, section) != 0 || strcasecmp(s->key, key) != 0)
			continue;
		if (s->kind->parse(s->kind, value, (char *)config + s->offset))
			return true;
		log_error("%s: %s.%s cannot be \"%s\"; it takes %s", place, s->section, s->key,
		          value, s->kind->allowed);
		return false;
	}
	report_unknown(place, section, key);
	return false;
}

static void config_defaults(struct config *config)
{
	for (const struct setting *s = settings; s < settings + ARRAY_LEN(settings); s++)
		s->kind->parse(s->kind, s->initial, (char *)config + s->offset);
}

/* Any system's line ending comes out as a newline. */
static int read_char(FILE *file)
{
	const int c = getc(file);

	if (c != '\r')
		return c;

	const int next = getc(file);
	if (next != '\n')
		ungetc(next, file);
	return '\n';
}

/*
 * Hands inih one line without its comment, and counts it. The indentation goes too, since inih
 * would take an indented line for more of the value above it.
 */
static char *read_line(char *out, int room, void *context)
{
	struct reading *const reading = context;
	bool in_comment = false;
	int len = 0;
	int c = read_char(reading->file);

	if (c == EOF)
		return NULL;
	for (reading->line++; c != EOF && c != '\n'; c = read_char(reading->file)) {
		if (c == '\0' || len == room - 1) {
			log_error("%s:%d: %s", reading->path, reading->line,
			          c ? "the line is too long" : "this is not ASCII or UTF-8 text");
			reading->failed = true;
			return NULL;
		}
		in_comment |= c == '#' || c == ';';
		if (!in_comment && (len > 0 || !isblank(c)))
			out[len++] = (char)c;
	}
	out[len] = '\0';
	return out;
}

static int take_setting(void *context, const char *section, const char *key, const char *value)
{
	struct reading *const reading = context;
	char place[PATH_MAX];

	snprintf(place, sizeof(place), "%s:%d", reading->path, reading->line);
	if (!set(reading->config, place, section, key, value))
		reading->failed = true;
	return true;
}

static bool config_read(struct config *config, const char *path)
{
	struct reading reading = { .config = config, .path = path, .file = fopen(path, "re") };

	if (!reading.file) {
		log_error("%s: %s", path, strerror(errno));
		return false;
	}

	const int bad_line = ini_parse_stream(read_line, &reading, take_setting, &reading);
	if (ferror(reading.file)) {
		log_error("%s: %s", path, strerror(errno));
		reading.failed = true;
	}
	if (bad_line != 0)
		log_error("%s:%d: expected [section] or key = value", path, bad_line);
	fclose(reading.file);
	return bad_line == 0 && !reading.failed;
}

static bool config_override(struct config *config, const char *assignment)
{
	char *section = NULL;
	char *key = NULL;
	int value_at = 0;
	bool done = false;

	if (sscanf(assignment, " %m[^.=].%m[^= ] = %n", &section, &key, &value_at) == 2 && value_at)
		done = set(config, "-o", section, key, assignment + value_at);
	else
		log_error("-o: expected SECTION.KEY=VALUE, not \"%s\"", assignment);
	free(section);
	free(key);
	return done;
}

/* Returns NULL if there is no file to read. */
static const char *default_config(bool prefer_users, char path[PATH_MAX])
{
	const char *const config_home = getenv("XDG_CONFIG_HOME");
	const char *const home = getenv("HOME");

	*path = '\0';
	if (config_home && *config_home == '/')
		snprintf(path, PATH_MAX, "%s/iwcm/iwcmd.conf", config_home);
	else if (home)
		snprintf(path, PATH_MAX, "%s/.config/iwcm/iwcmd.conf", home);
	if (prefer_users && access(path, F_OK) == 0)
		return path;
	return access(SYSTEM_CONFIG, F_OK) == 0 ? SYSTEM_CONFIG : NULL;
}

bool config_load(struct config *config, const struct config_source *source)
{
	char buffer[PATH_MAX];
	const char *const path =
		source->path ? source->path : default_config(source->prefer_users_file, buffer);

	config_defaults(config);
	if (path && !config_read(config, path))
		return false;
	for (size_t i = 0; i < source->override_count; i++) {
		if (!config_override(config, source->overrides[i]))
			return false;
	}
	if (source->verbose)
		config->log_level = LOG_LEVEL_DEBUG;
	return true;
}

void config_print(const struct config *config, FILE *out)
{
	for (size_t i = 0; i < ARRAY_LEN(settings); i++) {
		const struct setting *const s = &settings[i];

		if (starts_section(i))
			fprintf(out, "%s[%s]\n", i == 0 ? "" : "\n", s->section);
		fprintf(out, "%s = ", s->key);
		s->kind->print(s->kind, (const char *)config + s->offset, out);
		fputc('\n', out);
	}
}
