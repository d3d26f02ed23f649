/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/parse.h"

#include <ctype.h>
#include <err.h>
#include <inttypes.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "common/addr.h"
#include "common/duration.h"
#include "common/util.h"
#include "iwcmctl/output.h"

enum {
	DECIMAL = 10,
	HEXADECIMAL = 16,
	MAX_SECONDS = 1000000,
};

uint64_t parse_number(const char *option, const char *text, uint64_t min, uint64_t max)
{
	char *end;
	const uint64_t number = strtoull(text, &end, DECIMAL);

	if (!isdigit((unsigned char)*text) || *end != '\0' || number < min || number > max)
		errx(EXIT_USAGE, "%s takes a number from %" PRIu64 " to %" PRIu64 ", not \"%s\"",
		     option, min, max, text);
	return number;
}

uint8_t parse_rtr_set(const char *text)
{
	static const enum iwcm_rtr types[] = { IWCM_RTR_NONE, IWCM_RTR_SEND, IWCM_RTR_WRITE,
		                               IWCM_RTR_READ };
	char *rest = strdupa(text);
	uint8_t set = 0;

	for (const char *word; (word = strsep(&rest, ","));) {
		size_t i = 0;

		while (i < ARRAY_LEN(types) && strcasecmp(word, rtr_name(types[i])) != 0)
			i++;
		if (i == ARRAY_LEN(types))
			errx(EXIT_USAGE,
			     "--rtr takes none, or a list of read, write and send, not \"%s\"",
			     word);
		set |= (uint8_t)types[i];
	}
	return set;
}

static bool is_called(enum iwcm_state state, const char *word)
{
	return strcasecmp(word, iwcm_state_name(state)) == 0 ||
	       (state == IWCM_STATE_TSA && strcasecmp(word, "connected") == 0);
}

uint32_t parse_states(const char *text)
{
	char *rest = strdupa(text);
	uint32_t set = 0;

	for (const char *word; (word = strsep(&rest, ","));) {
		enum iwcm_state state = IWCM_STATE_INITED;

		while (state <= IWCM_STATE_CLOSED && !is_called(state, word))
			state++;
		if (state > IWCM_STATE_CLOSED)
			errx(EXIT_USAGE,
			     "\"%s\" is not a state, such as listening or connected; see iwcm(7)",
			     word);
		set |= 1U << state;
	}
	return set;
}

uint32_t parse_seconds(const char *option, const char *text)
{
	char *end;
	const double number = strtod(text, &end);
	const uint32_t scale = *end ? duration_unit_ms(end + strspn(end, " ")) : MS_PER_S;
	const double ms = number * scale;

	if (end == text || scale == 0 || !(ms >= 0 && ms <= MAX_SECONDS * MS_PER_S))
		errx(EXIT_USAGE,
		     "%s takes seconds or a time with its unit, such as 2, 200ms or 1h, up to %d "
		     "s, not \"%s\"",
		     option, MAX_SECONDS, text);
	return ms > 0 ? MAX((uint32_t)ms, 1U) : 0;
}

static void check_private_len(size_t len)
{
	if (len > IWCM_MAX_PRIVATE_DATA)
		errx(EXIT_USAGE,
		     "the private data is too long: MPA carries 508 bytes, or 512 with revision 1");
}

size_t parse_private_text(const char *text, uint8_t out[IWCM_MAX_PRIVATE_DATA])
{
	const size_t len = strlen(text);

	check_private_len(len);
	mempcpy(out, text, len);
	return len;
}

size_t parse_private_hex(const char *text, uint8_t out[IWCM_MAX_PRIVATE_DATA])
{
	static const char separators[] = " :\t\r\n";
	const char *at = strncasecmp(text, "0x", 2) == 0 ? text + 2 : text;
	size_t len = 0;

	for (at += strspn(at, separators); *at; at += 2 + strspn(at + 2, separators)) {
		if (!isxdigit((unsigned char)at[0]) || !isxdigit((unsigned char)at[1]))
			errx(EXIT_USAGE, "--private-hex takes pairs of hex digits, not \"%s\"",
			     text);
		check_private_len(len + 1);
		out[len++] =
			(uint8_t)strtoul((const char[]){ at[0], at[1], '\0' }, NULL, HEXADECIMAL);
	}
	return len;
}

/* Cuts text in two. Returns the host, or NULL if that is not what text looks like. */
static char *split_address(char *text, const char **port)
{
	char *const colon = strrchr(text, ':');

	if (!colon)
		return NULL;
	*colon = '\0';
	*port = colon + 1;
	if (*text != '[')
		return strchr(text, ':') ? NULL : text;
	if (colon[-1] != ']')
		return NULL;
	colon[-1] = '\0';
	return text + 1;
}

size_t parse_address(const char *text, bool to_listen, union iwcm_addr addresses[MAX_ADDRESSES])
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	const char *port_text = "";
	const char *const host = split_address(strdupa(text), &port_text);
	struct addrinfo *found;
	size_t count = 0;

	if (!host || (!*host && !to_listen))
		errx(EXIT_USAGE,
		     "expected ADDR:PORT, such as 127.0.0.1:7471 or [::1]:7471, not \"%s\"", text);

	const uint64_t port = parse_number("the port", port_text, to_listen ? 0 : 1, UINT16_MAX);
	const int error = getaddrinfo(*host ? host : "0.0.0.0", NULL, &hints, &found);
	if (error)
		errx(EXIT_FAILED, "cannot find the host \"%s\": %s", host, gai_strerror(error));
	for (const struct addrinfo *at = found; at && count < MAX_ADDRESSES; at = at->ai_next) {
		addr_copy(&addresses[count], at->ai_addr);
		addr_set_port(&addresses[count++], (uint16_t)port);
	}
	freeaddrinfo(found);
	return count;
}
