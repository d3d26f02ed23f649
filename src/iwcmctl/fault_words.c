/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/fault_words.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "core/names.h"
#include "iwcmctl/parse.h"

const char *fault_name(enum iwcm_fault_kind kind)
{
	static const char *const names[] = {
		[IWCM_FAULT_REJECT] = "reject",         [IWCM_FAULT_DELAY] = "delay",
		[IWCM_FAULT_SILENCE] = "silence",       [IWCM_FAULT_RESET] = "reset",
		[IWCM_FAULT_COMPLETION] = "completion", [IWCM_FAULT_SLOW] = "slow",
		[IWCM_FAULT_STALL] = "stall",           [IWCM_FAULT_CALL] = "call",
		[IWCM_FAULT_PORT_DOWN] = "port-down",
	};

	return NAME_IN(names, kind);
}

const char *fault_opcode_name(enum iwcm_fault_opcode opcode)
{
	static const char *const names[] = {
		[IWCM_OPCODE_SEND] = "send", [IWCM_OPCODE_WRITE] = "write",
		[IWCM_OPCODE_READ] = "read", [IWCM_OPCODE_ATOMIC] = "atomic",
		[IWCM_OPCODE_RECV] = "recv",
	};

	return NAME_IN(names, opcode);
}

/* Finds the value, from 1 on, that has this name. */
static uint8_t parse_name(const char *what, const char *text, const char *(*name_of)(unsigned int))
{
	const char *const none = name_of(UINT8_MAX);

	for (uint8_t value = 1; value < UINT8_MAX; value++) {
		if (strcmp(name_of(value), none) != 0 && strcasecmp(text, name_of(value)) == 0)
			return value;
	}
	fprintf(stderr, "iwcmctl: %s cannot be \"%s\"; it is one of:", what, text);
	for (uint8_t value = 1; value < UINT8_MAX; value++) {
		if (strcmp(name_of(value), none) != 0)
			fprintf(stderr, " %s", name_of(value));
	}
	fputc('\n', stderr);
	exit(EXIT_USAGE);
}

uint8_t parse_fault_kind(const char *text)
{
	return parse_name("a fault", text, fault_name);
}

uint8_t parse_status(const char *text)
{
	static const char prefix[] = "IBV_WC_";

	return parse_name(
		"--status",
		text + (strncasecmp(text, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0),
		status_name);
}

uint8_t parse_opcode(const char *text)
{
	return parse_name("--opcode", text, fault_opcode_name);
}

uint8_t parse_call(const char *text)
{
	return parse_name("--name", text, call_name);
}

int32_t parse_errno(const char *text)
{
	for (int error = 1; error <= UINT8_MAX; error++) {
		if (strerrorname_np(error) && strcasecmp(text, strerrorname_np(error)) == 0)
			return error;
	}
	errx(EXIT_USAGE, "--errno takes a name from errno(3), such as ENOMEM, not \"%s\"", text);
}

uint32_t parse_placed(const char *text)
{
	return strcasecmp(text, "all") == 0
	               ? UINT32_MAX
	               : (uint32_t)parse_number("--placed, unless it is all,", text, 0, UINT32_MAX);
}
