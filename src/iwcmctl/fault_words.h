/* SPDX-License-Identifier: BSD-2-Clause */
/* The words of a fault's rule. Each parser exits with EXIT_USAGE, and lists what it would take. */
#ifndef IWCMCTL_FAULT_WORDS_H
#define IWCMCTL_FAULT_WORDS_H

#include <iwcm/records.h>

const char *fault_name(enum iwcm_fault_kind kind);
const char *fault_opcode_name(enum iwcm_fault_opcode opcode);

uint8_t parse_fault_kind(const char *text);
uint8_t parse_status(const char *text);
uint8_t parse_opcode(const char *text);
uint8_t parse_call(const char *text);
int32_t parse_errno(const char *text);
uint32_t parse_placed(const char *text);

#endif
