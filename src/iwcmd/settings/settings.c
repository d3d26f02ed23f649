/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/settings/settings.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/util.h"
#include "iwcmd/settings/tidy.h"

enum {
	NAME_LIST_LEN = 200,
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
	char place[PATH_MAX]; /* "path:line" */
	FILE *file;
	int line;
	const char *buffer; /* inih's, for lines */
	char *section;
	bool in_bad_section; /* which has been reported, so its keys need not be */
	bool failed;
};

/* clang-format off */
static const struct kind revision = {
	"1 or 2", parse_choice, print_choice,
	WORDS({ "1", MPA_REVISION_1 }, { "2", MPA_REVISION_2 }), 0, NULL,
};
static const struct kind abi = {
	"1 or 2", parse_choice, print_choice,
	WORDS({ "1", IWCM_ABI_MIN_VERSION }, { "2", IWCM_ABI_MAX_VERSION }), 0, NULL,
};
static const struct kind rtr_set = {
	"none, or a list of read, write and send", parse_set, print_set,
	WORDS({ "none", MPA_RTR_NONE }, { "read", MPA_RTR_READ }, { "write", MPA_RTR_WRITE },
	      { "send", MPA_RTR_SEND }), 0, NULL,
};
static const struct kind transport = {
	"shm or tcp", parse_choice, print_choice,
	WORDS({ "shm", CM_LOOPBACK_SHM }, { "tcp", CM_LOOPBACK_TCP }), 0, NULL,
};
static const struct kind fpdu_size = {
	"auto, large or mss", parse_choice, print_choice,
	WORDS({ "auto", IWCM_FPDUS_AUTO }, { "large", IWCM_FPDUS_LARGE },
	      { "mss", IWCM_FPDUS_MSS }), 0, NULL,
};
static const struct kind reach = {
	"network or host", parse_choice, print_choice,
	WORDS({ "network", REACH_NETWORK }, { "host", REACH_HOST }), 0, NULL,
};
static const struct kind level = {
	"error, info or debug", parse_choice, print_choice,
	WORDS({ "error", LOG_LEVEL_ERROR }, { "info", LOG_LEVEL_INFO },
	      { "debug", LOG_LEVEL_DEBUG }), 0, NULL,
};

#define AT(field) offsetof(struct config, field)
#define LIMIT(quota) AT(user_limits[QUOTA_##quota])

static const struct setting settings[] = {
	{ "mpa",      "revision",        &revision,      AT(cm.revision),        "2" },
	{ "mpa",      "crc",             &kind_switch,   AT(cm.crc),             "yes" },
	{ "mpa",      "markers",         &kind_switch,   AT(cm.markers),         "no" },
	{ "mpa",      "rtr",             &rtr_set,       AT(cm.rtr_set),         "read" },
	{ "mpa",      "fallback",        &kind_switch,   AT(cm.fallback),        "no" },
	{ "timeouts", "request",         &kind_timeout,  AT(cm.request_ms),      "5s" },
	{ "timeouts", "reply",           &kind_timeout,  AT(cm.reply_ms),        "10s" },
	{ "timeouts", "answer",          &kind_timeout,  AT(cm.answer_ms),       "60s" },
	{ "timeouts", "close",           &kind_timeout,  AT(cm.close_ms),        "10s" },
	{ "timeouts", "keepalive",       &kind_delay,    AT(keepalive_ms),       "60s" },
	{ "timeouts", "timewait",        &kind_delay,    AT(cm.timewait_ms),     "100ms" },
	{ "timeouts", "idle",            &kind_timeout,  AT(idle_ms),            "10s" },
	{ "data",     "first_send_wait", &kind_delay,    AT(first_send_wait_ms), "250ms" },
	{ "data",     "receive_wait",    &kind_delay,    AT(receive_wait_ms),    "5s" },
	{ "data",     "rtr_nudge",       &kind_delay,    AT(rtr_nudge_ms),       "200ms" },
	{ "data",     "fpdu",            &fpdu_size,     AT(fpdu_size),          "auto" },
	{ "data",     "crc_copy",        &kind_switch,   AT(crc_copy),           "no" },
	{ "portmap",  "enable",          &kind_switch,   AT(portmap),            "yes" },
	{ "tcp",      "multipath",       &kind_switch,   AT(multipath),          "no" },
	{ "loopback", "data",            &transport,     AT(cm.loopback_data),   "shm" },
	{ "loopback", "direct",          &kind_switch,   AT(direct),             "yes" },
	{ "device",   "reach",           &reach,         AT(reach),              "network" },
	{ "device",   "datagram_idle",   &kind_delay,    AT(datagram_idle_ms),   "30s" },
	{ "limits",   "links",           &kind_count,    LIMIT(LINKS),           "1024" },
	{ "limits",   "ids",             &kind_count,    LIMIT(IDS),             "65536" },
	{ "limits",   "unread",          &kind_count,    LIMIT(UNREAD),          "65536" },
	{ "limits",   "leases",          &kind_count,    LIMIT(LEASES),          "2048" },
	{ "limits",   "monitors",        &kind_count,    LIMIT(MONITORS),        "8" },
	{ "limits",   "idle_ids",        &kind_count,    LIMIT(IDLE_IDS),        "65536" },
	{ "limits",   "half_open",       &kind_count,    AT(half_open_limit),    "1024" },
	{ "limits",   "total_links",     &kind_count,    AT(total_links),        "16384" },
	{ "limits",   "total_ids",       &kind_count,    AT(total_ids),          "262144" },
	{ "tls",      "ports",           &kind_ports,    AT(tls.ports),          "none" },
	{ "tls",      "peers",           &kind_prefixes, AT(tls.peers),          "all" },
	{ "tls",      "by_hand",         &kind_switch,   AT(tls.by_hand),        "no" },
	{ "tls",      "certificate",     &kind_path,     AT(tls.certificate),    "none" },
	{ "tls",      "key",             &kind_path,     AT(tls.key),            "none" },
	{ "tls",      "authority",       &kind_path,     AT(tls.authority),      "none" },
	{ "tls",      "crl",             &kind_path,     AT(tls.crl),            "none" },
	{ "tls",      "key_update",      &kind_timeout,  AT(tls.key_update_ms),  "3600s" },
	{ "tls",      "names",           &kind_names,    AT(tls.names),          "address" },
	{ "tls",      "users",           &kind_users,    AT(tls.users),          "none" },
	{ "socket",   "abi",             &abi,           AT(abi),                "2" },
	{ "log",      "level",           &level,         AT(log_level),          "info" },
};
/* clang-format on */

static bool starts_section(size_t i)
{
	return i == 0 || strcmp(settings[i].section, settings[i - 1].section) != 0;
}

static bool check_section(const char *place, const char *section)
{
	char sections[NAME_LIST_LEN] = "";

	for (size_t i = 0; i < ARRAY_LEN(settings); i++) {
		if (strcasecmp(settings[i].section, section) == 0)
			return true;
		if (starts_section(i))
			snprintf(strchr(sections, '\0'), sizeof(sections) - strlen(sections),
			         " [%s]", settings[i].section);
	}
	if (*section)
		log_error("%s: unknown section [%s]; there are:%s", place, section, sections);
	else
		log_error("%s: expected one of these sections first:%s", place, sections);
	return false;
}

static const struct setting *find_setting(const char *place, const char *section, const char *key)
{
	char keys[NAME_LIST_LEN] = "";

	if (!check_section(place, section))
		return NULL;
	for (const struct setting *s = settings; s < settings + ARRAY_LEN(settings); s++) {
		if (strcasecmp(s->section, section) != 0)
			continue;
		if (strcasecmp(s->key, key) == 0)
			return s;
		snprintf(strchr(keys, '\0'), sizeof(keys) - strlen(keys), " %s", s->key);
	}
	log_error("%s: unknown key \"%s\" in [%s], which has:%s", place, key, section, keys);
	return NULL;
}

static bool set(struct config *config, const char *place, const struct setting *s,
                const char *value)
{
	char *const copy = strdupa(value);

	if (s->kind->parse(s->kind, s->kind == &kind_path ? tidy_path(copy) : tidy_words(copy),
	                   (char *)config + s->offset))
		return true;
	log_error("%s: %s.%s cannot be \"%s\"; it takes %s", place, s->section, s->key, value,
	          s->kind->allowed);
	return false;
}

static void reset(struct config *config, const struct setting *s)
{
	s->kind->parse(s->kind, s->initial, (char *)config + s->offset);
}

static void config_defaults(struct config *config)
{
	memset(config, 0, sizeof(*config));
	for (const struct setting *s = settings; s < settings + ARRAY_LEN(settings); s++)
		reset(config, s);
}

/* Like getc(), but CR and CR LF come out as a newline too. */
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

/* inih does not tell us of a section without keys, nor of what follows the bracket. */
static void enter_section(struct reading *reading, const char *line)
{
	int end = 0;

	free(reading->section);
	reading->section = NULL;
	sscanf(line, "[ %m[^] \t] ] %n", &reading->section, &end);
	reading->in_bad_section = end == 0 || line[end] != '\0';
	if (reading->in_bad_section)
		log_error("%s: expected [section] on a line of its own", reading->place);
	else
		reading->in_bad_section = !check_section(reading->place, reading->section);
	reading->failed |= reading->in_bad_section;
}

/* Adds a byte to a line. Returns its new length. */
static size_t append(char *line, size_t len, int c)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";

	if (len == 0 && isspace(c))
		return 0;
	line[len++] = (char)c;
	line[len] = '\0';
	if (strcmp(line, byte_order_mark) == 0)
		return 0;

	/* One in a path is a part of it. */
	char *const no_break = strchr(line, '/') ? NULL : strstr(line, NO_BREAK_SPACE);
	if (!no_break)
		return len;
	*no_break = ' ';
	return no_break == line ? 0 : len - 1;
}

/*
 * Hands inih one line without its comment, and counts it. The indentation goes too, since inih
 * would take an indented line for more of the value above it.
 */
static char *read_line(char *out, int room, void *context)
{
	struct reading *const reading = context;
	bool in_comment = false;
	size_t len = 0;

	/* From r59, inih asks with another buffer for the rest of a line that fills its own. */
	reading->buffer = reading->buffer ? reading->buffer : out;

	int c = out == reading->buffer ? read_char(reading->file) : EOF;
	if (c == EOF)
		return NULL;
	snprintf(reading->place, sizeof(reading->place), "%s:%d", reading->path, ++reading->line);
	for (; c != EOF && c != '\n'; c = read_char(reading->file)) {
		in_comment |= c == '#' || c == ';';
		if (c == '\0' || (len == (size_t)room - 1 && !in_comment)) {
			log_error("%s: %s", reading->place,
			          c ? "the line is too long" : "this is not ASCII or UTF-8 text");
			reading->failed = true;
			return NULL;
		}
		if (!in_comment)
			len = append(out, len, c);
	}
	out[len] = '\0';
	if (*out == '[') {
		enter_section(reading, out);
		*out = '\0';
	}
	return out;
}

static int take_setting(void *context, const char *unused, const char *key, const char *value)
{
	struct reading *const reading = context;

	if (reading->in_bad_section)
		return true;

	const struct setting *const setting =
		find_setting(reading->place, reading->section ? reading->section : "", key);
	if (!setting || !set(reading->config, reading->place, setting, value))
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
	free(reading.section);
	fclose(reading.file);
	return bad_line == 0 && !reading.failed;
}

static bool config_override(struct config *config, const char *assignment)
{
	const struct setting *setting = NULL;
	char *section = NULL;
	char *key = NULL;
	int value_at = 0;

	if (sscanf(assignment, " %m[^.=].%m[^= ] = %n", &section, &key, &value_at) == 2 && value_at)
		setting = find_setting("-o", section, key);
	else
		log_error("-o: expected SECTION.KEY=VALUE, not \"%s\"", assignment);
	free(section);
	free(key);
	if (!setting)
		return false;
	reset(config, setting); /* or a list would be added to */
	return set(config, "-o", setting, assignment + value_at);
}

/* Returns NULL if there is no file to read. A dangling symlink counts as a file. */
static const char *default_config(bool prefer_users, char path[PATH_MAX])
{
	const char *const config_home = getenv("XDG_CONFIG_HOME");
	const char *const home = getenv("HOME");
	struct stat status;

	*path = '\0';
	if (config_home && *config_home == '/')
		snprintf(path, PATH_MAX, "%s/iwcm/iwcmd.conf", config_home);
	else if (home)
		snprintf(path, PATH_MAX, "%s/.config/iwcm/iwcmd.conf", home);
	if (prefer_users && lstat(path, &status) == 0)
		return path;
	/* A file that we cannot reach might ask for TLS, so it is an error and is not skipped. */
	return lstat(SYSTEM_CONFIG, &status) == 0 || errno == EACCES ? SYSTEM_CONFIG : NULL;
}

bool config_load(struct config *config, const struct config_source *source, const char *last_path)
{
	char buffer[PATH_MAX];
	const char *path = *last_path ? last_path : source->path;

	if (!path)
		path = default_config(source->prefer_users_file, buffer);
	config_defaults(config);
	snprintf(config->path, sizeof(config->path), "%s", path ? path : "");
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

/* A line of its own for each item of a list, since together they may not fit one. */
static void print_setting(const struct config *config, const struct setting *s, FILE *out)
{
	const void *const field = (const char *)config + s->offset;
	const struct list *const list = field;
	const size_t count = s->kind->item ? list->count : 0;
	const struct kind *const kind = count > 0 ? s->kind->item : s->kind;

	for (size_t i = 0; i < MAX(count, 1U); i++) {
		fprintf(out, "%s = ", s->key);
		kind->print(kind, count > 0 ? &list->items[i] : field, out);
		fputc('\n', out);
	}
}

void config_print(const struct config *config, FILE *out)
{
	for (size_t i = 0; i < ARRAY_LEN(settings); i++) {
		const struct setting *const s = &settings[i];

		if (starts_section(i))
			fprintf(out, "%s[%s]\n", i == 0 ? "" : "\n", s->section);
		print_setting(config, s, out);
	}
}
