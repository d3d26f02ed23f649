/* SPDX-License-Identifier: BSD-2-Clause */
/* Values from the command line. A bad one exits with EXIT_USAGE and a message that names option. */
#ifndef IWCMCTL_PARSE_H
#define IWCMCTL_PARSE_H

#include "iwcmctl/iwcmctl.h"

uint64_t parse_number(const char *option, const char *text, uint64_t min, uint64_t max);

/* Lists, with commas between: of enum iwcm_rtr, and with a bit for each enum iwcm_state. */
uint8_t parse_rtr_set(const char *text);
uint32_t parse_states(const char *text);

/* Seconds, or a time with its unit, possibly with a fraction. Returns milliseconds. */
uint32_t parse_seconds(const char *option, const char *text);

/* Both return the length. */
size_t parse_private_text(const char *text, uint8_t out[IWCM_MAX_PRIVATE_DATA]);
size_t parse_private_hex(const char *text, uint8_t out[IWCM_MAX_PRIVATE_DATA]);

enum {
	MAX_ADDRESSES = 8,
};

/*
 * HOST:PORT or [IPV6]:PORT. Returns how many addresses it stored, at least one: a host that cannot
 * be found exits with EXIT_FAILED.
 */
size_t parse_address(const char *text, bool to_listen, union iwcm_addr addresses[MAX_ADDRESSES]);

#endif
