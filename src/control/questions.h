/* SPDX-License-Identifier: BSD-2-Clause */
/* Answers iwcmctl, on the control thread. */
#ifndef CONTROL_QUESTIONS_H
#define CONTROL_QUESTIONS_H

#include <iwcm/abi.h>
#include <stdio.h>

#include "common/objects.h"

/* Takes over fd. It waits a second at most for a reader that is slow. */
void question_answer(enum iwcm_abi_question question, int fd);

/* For whoever describes an object. */
void question_add(FILE *out, enum object_kind kind, const void *body, size_t len);

#endif
