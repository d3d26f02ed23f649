/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether a program can be given the device by a preload. */
#ifndef IWCMCTL_REACH_H
#define IWCMCTL_REACH_H

/* name is as for execvp(). */
void warn_if_out_of_reach(const char *name);

#endif
