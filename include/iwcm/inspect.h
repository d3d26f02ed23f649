/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libiwcm's calls for looking at the daemon's connections, and for making them fail. They go by the
 * daemon's numbers, not by a channel's ids. A user sees and touches only their own; root, and the
 * user who runs the daemon, everyone's. The conventions are those of <iwcm/iwcm.h>.
 */
#ifndef IWCM_INSPECT_H
#define IWCM_INSPECT_H

#include <iwcm/iwcm.h>
#include <iwcm/records.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Lists the ids whose number is above after, lowest first. Returns how many were stored, which may
 * be fewer than there are; 0 at the end. Going on from the last number skips and repeats none.
 */
ssize_t iwcm_list_ids(struct iwcm_channel *channel, uint64_t after, struct iwcm_id_info *ids,
                      size_t capacity);

/* The same among the daemon's last IWCM_CLOSED_IDS_KEPT closed ids. */
ssize_t iwcm_list_closed_ids(struct iwcm_channel *channel, uint64_t after, struct iwcm_id_info *ids,
                             size_t capacity);

/* Finds those too. ENOENT for any other. */
int iwcm_show_id(struct iwcm_channel *channel, uint64_t number, struct iwcm_id_detail *detail);

/* Returns how many paths a live id has or had. That is 0 unless info.multipath is set. */
ssize_t iwcm_list_paths(struct iwcm_channel *channel, uint64_t number,
                        struct iwcm_path paths[IWCM_MAX_PATHS]);

/*
 * Ends an id for its owner, by IWCM_CLOSE_GRACEFUL or IWCM_CLOSE_RESET. EINVAL if its state does
 * not allow that: a listener and an unanswered request can only be reset.
 */
int iwcm_end_id(struct iwcm_channel *channel, uint64_t number, enum iwcm_close_mode mode);

/* From now on the channel gets an IWCM_EVENT_MONITOR for every step of every id. */
int iwcm_monitor(struct iwcm_channel *channel);

int iwcm_get_stats(struct iwcm_channel *channel, struct iwcm_stats *stats);
int iwcm_get_status(struct iwcm_channel *channel, struct iwcm_status *status);

/*
 * Adds a rule for the user's own connects or devices, and fills in its number. A connect meets the
 * oldest rule for its port. ENOSPC past IWCM_MAX_FAULTS.
 */
int iwcm_add_fault(struct iwcm_channel *channel, struct iwcm_fault *fault);

/* Returns how many rules the caller has. Even root has only its own. */
ssize_t iwcm_list_faults(struct iwcm_channel *channel, struct iwcm_fault faults[IWCM_MAX_FAULTS]);

/* Removes one of the caller's rules, or with 0 all of them. */
int iwcm_clear_fault(struct iwcm_channel *channel, uint64_t number);

#ifdef __cplusplus
}
#endif

#endif
