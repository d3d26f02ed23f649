/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The calls that only the device and iwcmctl make, and that libiwcm does not export. Those that can
 * fail return -1 with errno.
 */
#ifndef LIBIWCM_DEVICE_H
#define LIBIWCM_DEVICE_H

#include <iwcm/abi.h>
#include <iwcm/inspect.h>

/* From now on the channel gets IWCM_NOTE_FAULTS and IWCM_NOTE_QUESTION, also from a later daemon.
 */
void device_enrol(struct iwcm_channel *channel);

/* Adds to the daemon's counters. It waits for nothing, and without a daemon the counts are lost. */
void device_count(struct iwcm_channel *channel, iwcm_id id, const struct iwcm_abi_count *count);

/* Returns the descriptor of a fault's tally. */
int device_open_tally(struct iwcm_channel *channel, uint64_t fault_number);

/* Sets *answer_fd, to -1 if the device cannot be asked now. */
int device_ask(struct iwcm_channel *channel, const struct iwcm_abi_ask *ask,
               struct iwcm_abi_device *device, int *answer_fd);

#endif
