/* SPDX-License-Identifier: BSD-2-Clause */
/* Jansson, for a program that exits if memory runs out. Each takes over the value that it is given.
 */
#ifndef IWCMCTL_JSON_H
#define IWCMCTL_JSON_H

#include <jansson.h>
#include <stdint.h>

/* null for 0. */
json_t *optional_number(uint64_t number);

void merge(json_t *object, json_t *value);
void append(json_t *array, json_t *value);

/* On one line, flushed. */
void print_line(json_t *value);

#endif
