/* SPDX-License-Identifier: BSD-2-Clause */
/* A listener's queues of children. */
#include "cm/step.h"

#include <assert.h>

static void dequeue(struct cm_node *child)
{
	struct cm_children *const children = &child->listener->children;

	if (!child->queue)
		return;
	if (child->queue == &children->announced) {
		assert(children->announced_count > 0);
		children->announced_count--;
	}
	TAILQ_REMOVE(child->queue, child, siblings);
	child->queue = NULL;
}

void cm_child_move(struct cm_node *child, struct cm_queue *queue)
{
	struct cm_children *const children = &child->listener->children;

	dequeue(child);
	if (queue == &children->announced)
		children->announced_count++;
	TAILQ_INSERT_TAIL(queue, child, siblings);
	child->queue = queue;
}

void cm_child_leave(struct cm_node *child)
{
	if (!child->listener)
		return;
	dequeue(child);
	child->listener = NULL;
}

bool cm_backlog_has_room(const struct cm_node *listener)
{
	return listener->children.announced_count < listener->children.backlog;
}
