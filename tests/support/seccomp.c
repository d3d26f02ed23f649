/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/seccomp.h"

#include <endian.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "support/test.h"

enum {
	LOW_WORD = BYTE_ORDER == LITTLE_ENDIAN ? 0 : 4,
};

void take_away_if(int call, unsigned int argument_index, int value, int error)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) +
		                                           argument_index * sizeof(uint64_t) +
		                                           LOW_WORD),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, value != ALWAYS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
	          &(struct sock_fprog){ ARRAY_LEN(steps), steps }) != 0)
		skip_test("no seccomp filter can be set");
}

void take_away(int call, int third_argument, int error)
{
	take_away_if(call, 2, third_argument, error);
}
