/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/parse.h"

#include <ctype.h>
#include <err.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "common/addr.h"
#include "common/util.h"

enum {
	DECIMAL = 10,
	HEXADECIMAL = 16,
	MAX_SECONDS = 1000000,
};

static bool parse_number(const char *text, unsigned long max, unsigned long *number)
{
	char *end;

	*number = strtoul(text, &end, DECIMAL);
	return isdigit((unsigned char)*text) && *end == '\0' && *number <= max;
}

uint32_t parse_count(const char *option, const char *text)
{
	unsigned long count;

	if (!parse_number(text, INT32_MAX, &count) || count == 0)
		errx(EXIT_USAGE, "%s takes a number from 1 to %d, not \"%s\"", option, INT32_MAX,
		     text);
	return (uint32_t)count;
}

uint32_t parse_seconds(const char *option, const char *text)
{
	char *end;
	const double seconds = strtod(text, &end);

	if (end == text || (*end && strcmp(end, "s") != 0) ||
	    !(seconds >= 0 && seconds <= MAX_SECONDS))
		errx(EXIT_USAGE, "%s takes seconds, such as 2 or 0.5, up to %d, not \"%s\"", option,
		     MAX_SECONDS, text);
	return seconds > 0 ? MAX((uint32_t)(seconds * MS_PER_S), 1U) : 0;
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

union iwcm_addr parse_address(const char *text, bool to_listen)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	const char *port_text = "";
	const char *const host = split_address(strdupa(text), &port_text);
	struct addrinfo *found;
	union iwcm_addr address;
	unsigned long port;

	if (!host || (!*host && !to_listen))
		errx(EXIT_USAGE,
		     "expected ADDR:PORT, such as 127.0.0.1:7471 or [::1]:7471, not \"%s\"", text);
	if (!parse_number(port_text, UINT16_MAX, &port) || (port == 0 && !to_listen))
		errx(EXIT_USAGE, "\"%s\" is not a port: they go from 1 to 65535", port_text);

	const int error = getaddrinfo(*host ? host : "0.0.0.0", NULL, &hints, &found);
	if (error)
		errx(EXIT_FAILED, "cannot find the host \"%s\": %s", host, gai_strerror(error));
	addr_copy(&address, found->ai_addr);
	addr_set_port(&address, (uint16_t)port);
	freeaddrinfo(found);
	return address;
}
