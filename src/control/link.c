/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/link.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "common/descriptor.h"
#include "common/util.h"
#include "control/verbose.h"
#include "engine/progress.h"

enum {
	EVENTS_PER_TURN = 64,
};

struct link {
	struct watch watch;
	struct iwcm_channel *channel;
	bool resting; /* the daemon is gone, and we have nothing to hand to the next */
};

struct lock link_lock = LOCK_INITIALIZER;

static struct link *current;
static struct iwcm_channel *unwatched; /* made by link_prepare(), and not used yet */
static unsigned int generation;
static LIST_HEAD(, link_user) users;

struct iwcm_channel *link_channel(void)
{
	/* Whatever the caller does with it may link again. */
	if (current->resting)
		current->resting = progress_update(&current->watch, POLLIN, NEVER) != 0;
	return current->channel;
}

unsigned int link_generation(void)
{
	return generation;
}

/* The next user that needs a link makes a new one. */
static void forget_link(void)
{
	while (!LIST_EMPTY(&users)) {
		struct link_user *const user = LIST_FIRST(&users);

		LIST_REMOVE(user, siblings);
		user->handle = 0;
		if (user->on_link_lost)
			user->on_link_lost(user);
	}
	iwcm_close(current->channel);
	current = NULL;
}

static void on_readable(struct watch *watch)
{
	struct iwcm_event event;

	lock_take(&link_lock);
	for (int i = 0; i < EVENTS_PER_TURN && current && watch == &current->watch; i++) {
		if (iwcm_get_event(current->channel, &event, 0) == 0) {
			struct link_user *const user = event.context;

			event.fd = descriptor_keep(event.fd);
			user->on_event(user, &event);
		} else if (errno == ENOTCONN) {
			progress_update(watch, 0, NEVER);
			current->resting = true;
			break;
		} else {
			break;
		}
	}
	lock_release(&link_lock);
}

static void on_release(struct watch *watch)
{
	free(CONTAINER_OF(watch, struct link, watch));
}

/* A child that kept the link open would hide its parent's death from the daemon. */
static void on_disown(struct watch *watch)
{
	forget_link();
}

static void drop_unwatched(void)
{
	iwcm_close(unwatched);
	unwatched = NULL;
}

static void drop_unwatched_in_children(void)
{
	pthread_atfork(NULL, NULL, drop_unwatched);
}

/* Returns 0 or a negative errno. */
static int reach_daemon(void)
{
	if (!unwatched)
		unwatched = iwcm_open(NULL, IWCM_OPEN_START_DAEMON);
	if (unwatched)
		return 0;

	const int error = -errno;
	verbose_no_daemon();
	return error;
}

void link_prepare(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, drop_unwatched_in_children);
	lock_take(&link_lock);
	if (!current)
		reach_daemon();
	lock_release(&link_lock);
}

int link_open(void)
{
	if (current)
		return 0;

	int error = reach_daemon();
	if (error)
		return error;

	struct link *const link = malloc(sizeof(*link));
	if (!link) {
		drop_unwatched();
		return -ENOMEM;
	}
	*link = (struct link){
		.watch = { .ready = on_readable, .release = on_release, .disown = on_disown },
		.channel = unwatched,
	};
	unwatched = NULL;
	error = progress_add(&link->watch, iwcm_fd(link->channel));
	if (error) {
		iwcm_close(link->channel);
		free(link);
		return error;
	}
	current = link;
	generation++;
	error = progress_update(&link->watch, POLLIN, NEVER);
	if (error) {
		progress_retire(&link->watch);
		forget_link();
	}
	return error;
}

int link_add(struct link_user *user)
{
	if (user->handle)
		return 0;

	const int error = link_open();
	if (error)
		return error;
	if (iwcm_create_id(current->channel, &user->handle, user) != 0)
		return -errno;
	LIST_INSERT_HEAD(&users, user, siblings);
	return 0;
}

void link_adopt(struct link_user *user, iwcm_id handle)
{
	user->handle = handle;
	iwcm_set_context(current->channel, handle, user);
	LIST_INSERT_HEAD(&users, user, siblings);
}

void link_remove(struct link_user *user)
{
	if (!user->handle)
		return;
	iwcm_destroy_id(current->channel, user->handle);
	LIST_REMOVE(user, siblings);
	user->handle = 0;
}
