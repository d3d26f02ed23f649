/* SPDX-License-Identifier: BSD-2-Clause */
/* Real processes and sockets for the system tests. Anything unexpected fails the test. */
#ifndef TESTS_RIG_H
#define TESTS_RIG_H

#include <iwcm/inspect.h>
#include <stdio.h>

#include "support/test.h"

enum {
	PATIENCE_MS = 20000, /* for what must happen; no test waits this long when it passes */
};

#define ARGS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Check records every assertion that passes, which is too slow in a long loop. */
#define require(condition)                                                                         \
	do {                                                                                       \
		if (!(condition))                                                                  \
			ck_abort_msg("%s", #condition);                                            \
	} while (0)

struct process {
	pid_t pid;
	FILE *output; /* standard output and error */
	char line[16384];
};

void process_start(struct process *process, const char *const arguments[]);

/* The next line, or NULL at the end. */
const char *process_line(struct process *process);

/* Puts the rest of the output in process->line, and returns the exit status. */
int process_finish(struct process *process);
int process_run(struct process *process, const char *const arguments[]);

/* What a process has used; 0 is this one. */
uint64_t processor_ns(pid_t pid);

int descriptors_of(pid_t pid);

/* A sanitizer's shadow and quarantine hide what the program itself holds. */
bool memory_is_measurable(void);

/* A directory that lasts for the test. Add the first two as a checked fixture. */
void rig_setup(void);
void rig_teardown(void);
const char *rig_path(const char *name);
void write_file(const char *name, const char *text);

/*
 * Starts the test's daemon, at IWCM_SOCKET, with these "section.key=value" settings. It also reads
 * the directory's iwcmd.conf, which is made empty if there is none.
 */
void daemon_start(const char *const settings[]);

/* The same for a further daemon, which the test must stop. */
void daemon_start_at(struct process *process, const char *socket_name,
                     const char *const settings[]);

/* Sends SIGHUP, and reads the log up to a line that has this text. */
void daemon_reload(const char *awaited);
void daemon_stop(void);
void daemon_kill(void);
pid_t daemon_pid(void);
#define DEFAULTS ARGS("log.level=info")

/*
 * Waits until the daemon has this many ids, or one in this state. The listeners at QPs' ports are
 * left out, since they last as long as their process.
 */
void await_id_count(size_t count);
struct iwcm_id_info await_state(enum iwcm_state state);

/* Skips the test if the family is not available. */
union iwcm_addr loopback(sa_family_t family);

/* A port where nobody listens, and nobody else can for the rest of the test. */
union iwcm_addr raw_refusing(void);

/* A peer that is nothing but a TCP socket. */
int raw_listen(union iwcm_addr *address);
int raw_accept(int listener);
int raw_connect(const union iwcm_addr *address);
void raw_send(int fd, const char *hex_text);
void raw_expect(int fd, const char *hex_text);
void raw_expect_fin(int fd);
void raw_expect_reset(int fd);
void raw_reset(int fd);

#endif
