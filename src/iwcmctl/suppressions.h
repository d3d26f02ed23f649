/* SPDX-License-Identifier: BSD-2-Clause */
/* The file of run --suppress. */
#ifndef IWCMCTL_SUPPRESSIONS_H
#define IWCMCTL_SUPPRESSIONS_H

/* Returns the value for IWCM_SUPPRESS, for the caller to free. Exits on failure. */
char *suppressions_read(const char *path);

#endif
