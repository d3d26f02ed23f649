/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Patience with the thread that reads a channel. Common programs have two races with that thread
 * which a card's delays hide, and our prompt events do not. So a call that would lose such a race
 * waits for the thread, for 200 ms at most. These need the link's lock, and release it to wait.
 */
#ifndef UCMA_READER_H
#define UCMA_READER_H

#include "ucma/id.h"

/* Takes the link's lock, for a thread that has come for an event. */
void reader_enter(void);

/* The calling thread has looked for an event, and has taken this one unless it is NULL. */
void reader_note(struct ucma_channel *channel, const struct ucma_event *event);

/*
 * Call it before a channel is closed. Many programs do that as soon as their work is flushed, and
 * never stop the thread. That is harmless while the thread is blocked, but crashes it if it is
 * still handling DISCONNECTED.
 */
void reader_await_return(int fd);

/*
 * Call it before an id's events are taken away. The thread may have seen them with poll(), and
 * would then block for ever in rdma_get_cm_event(). rping of rdma-core 65 does.
 */
void reader_await_events(uint32_t id_number);

#endif
