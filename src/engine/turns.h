/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Who attends to the watches. That is the progress thread, unless the program polls all the time:
 * then its calls do it, and the thread only looks in now and then. So a message wakes nobody.
 */
#ifndef ENGINE_TURNS_H
#define ENGINE_TURNS_H

#include "engine/progress.h"

/* For each call that posts or polls, with no lock held. idle: it found nothing. */
void turns_help(bool idle);

/* The program is about to sleep. */
void turns_stop_helping(void);

/* Has the thread sleep for a moment after its turn, so that the program can catch up. */
void turns_give_way(void);

/* Has the watch spun from now on, if the program helps and nobody is taking a turn. */
void turns_heat(struct watch *watch);

/* Between this file and progress.c. */

void turns_run(void);
void turns_after_fork(void);

/* During a turn: the watch has been ready; or it is about to be released. */
void turns_note_ready(struct watch *watch);
void turns_forget(struct watch *watch);

/* Runs the watches that are ready or due. Returns how many were ready, or -1 if that is no longer
 * possible. */
int progress_take_events(int timeout_ms);
void progress_wake_thread(void);

#endif
