/* SPDX-License-Identifier: BSD-2-Clause */
#include "ucma/source_port.h"

#include "common/accessible.h"
#include "common/addr.h"
#include "common/util.h"

union stored_addr {
	union iwcm_addr addr;
	struct sockaddr_storage storage;
};

/* The start of the public struct rdma_cm_id, whose header clashes with the kernel's. */
struct program_id {
	struct ibv_context *verbs;
	void *channel;
	void *context;
	struct ibv_qp *qp;
	union stored_addr source;
	union stored_addr destination;
};

/* librdmacm's name for an id is that struct's address. Another client's could be any number. */
static struct program_id *program_id_of(const struct ucma_id *id)
{
	struct program_id *const theirs = pointer_from(id->uid);
	union iwcm_addr unbound = id->local;

	addr_set_port(&unbound, 0);
	if (id->uid % _Alignof(struct program_id) != 0 ||
	    !memory_is_accessible(theirs, sizeof(*theirs), true))
		return NULL;
	return addr_equal(&theirs->source.addr, &unbound) &&
	                       addr_equal(&theirs->destination.addr, &id->remote)
	               ? theirs
	               : NULL;
}

void ucma_publish_source_port(const struct ucma_id *id)
{
	struct program_id *const theirs = program_id_of(id);

	if (theirs)
		addr_set_port(&theirs->source.addr, addr_port(&id->local));
}
