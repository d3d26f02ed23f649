/* SPDX-License-Identifier: BSD-2-Clause */
/* The simulation's daemons, which feed src/cm as src/iwcmd does, and the rules that it must keep.
 */
#ifndef TESTS_SIM_H
#define TESTS_SIM_H

#include "cm/sim_net.h"
#include "support/dice.h"
#include "support/test.h"

enum {
	MAX_IDS = 24,
	CLIENTS = 3, /* on each host */
};

/* What an owner has been told, or has done. */
enum phase {
	PHASE_UNANNOUNCED,
	PHASE_LISTENING,
	PHASE_CONNECTING,
	PHASE_REQUESTED,
	PHASE_ACCEPTED,
	PHASE_AWAITING_RTR,
	PHASE_CONNECTED,
	PHASE_DISCONNECTED,
	PHASE_OVER, /* by its last event, a reject or a destroy */
};

struct id {
	struct cm_node node;
	size_t slot;
	struct address local;
	struct address remote;
	uint32_t client;
	uint32_t qp_num; /* that its owner has named */
	enum phase phase;
	struct side *side; /* its socket, or NULL */
	bool has_port;
	enum cm_interest watching;
	bool awaits_restore; /* its daemon died. Nothing but its owner knows of it. */
};

struct world {
	uint32_t seed;
	uint64_t step;
	uint64_t now_ns;
	struct cm_settings settings[HOSTS];
	struct cm cms[HOSTS];
	struct id *ids[MAX_IDS];
};

extern struct world world;

/* Whether each cell of the two tables has run; the second is that of QPs connected by hand. */
extern bool reached[2][CM_STATE_COUNT][CM_INPUT_COUNT];

/* Check's own assertions write to a file each time that they pass. */
#define expect(condition)                                                                          \
	((condition) ? (void)0                                                                     \
	             : ck_abort_msg("TEST_SEED=%u, step %ju, %s:%d: %s", world.seed,               \
	                            (uintmax_t)world.step, __FILE__, __LINE__, #condition))

/* sim_host.c */
extern const struct cm_host sim_host;
struct id *id_new(uint32_t host, uint32_t client, enum phase phase); /* NULL if there is no room */
void id_free(struct id *id);
struct id *id_of(const struct cm_node *node);
int feed(struct id *id, struct cm_input input); /* the id may be gone afterwards */
void serve(struct id *id);                      /* looks at its socket */
bool fire_next_timer(uint64_t until_ns);
void kill_daemon(uint32_t host);
void restore(struct id *id);

/* sim_rules.c */
bool has_owner(const struct id *id);
bool qp_is_taken(const struct id *asker, uint32_t qp_num);
void check_actions(struct id *id, const struct cm_actions *actions); /* and follows the phase */
void check_world(void);

#endif
