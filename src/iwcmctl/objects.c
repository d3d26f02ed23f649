/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/objects.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>

#include "common/util.h"
#include "core/names.h"
#include "iwcmctl/json.h"

struct wait_words wait_words(enum object_wait wait)
{
	static const struct wait_words words[] = {
		[WAIT_NOTHING] = { "nothing", "nothing: it has no work, and no receive" },
		[WAIT_CONNECT] = { "connect", "the program to connect it" },
		[WAIT_DIALLING] = { "dialling", "the peer QP to be reached, and to be in RTR" },
		[WAIT_FIRST_MESSAGE] = { "first_message", "the initiator's first message, before "
		                                          "which it may not send" },
		[WAIT_OUR_RECEIVE] = { "our_receive",
		                       "this program to post a receive: the peer's Send has come" },
		[WAIT_PEERS_RECEIVE] = { "peers_receive", "the peer to post a receive" },
		[WAIT_PEER_TO_READ] = { "peer_to_read", "the peer to take what was sent; it may be "
		                                        "stopped, or lack a receive" },
		[WAIT_ACK] = { "acknowledgement", "the peer's acknowledgement" },
		[WAIT_RESPONSE] = { "response", "the peer's response to a Read or an atomic" },
		[WAIT_MESSAGE] = { "message", "a message: it has receives, and nothing to send" },
		[WAIT_FAULT] = { "fault", "the end of an injected fault or delay" },
		[WAIT_PEER_GONE] = { "peer_gone",
		                     "nothing: the peer has gone, and the next request will fail" },
		[WAIT_CLOSE] = { "close", "the close to finish" },
		[WAIT_RESET] = { "reset",
		                 "nothing: it has failed or closed, and flushes all work" },
	};

	return (size_t)wait < ARRAY_LEN(words)
	               ? words[wait]
	               : (struct wait_words){ "unknown", "something unknown" };
}

const char *qp_type_of(const struct object_qp *qp)
{
	static const char *const names[] = {
		[IBV_QPT_RC] = "RC", [IBV_QPT_UC] = "UC", [IBV_QPT_UD] = "UD"
	};

	return NAME_IN(names, qp->type);
}

const char *request_state(const struct object_request *request)
{
	if (request->progress == REQUEST_COMPLETED)
		return status_name(request->status);
	return request->progress == REQUEST_POSTED ? "posted" : "under_way";
}

const char *access_flag_name(unsigned int bit)
{
	static const char *const names[] = { "local_write", "remote_write", "remote_read",
		                             "remote_atomic", "mw_bind" };

	return bit < ARRAY_LEN(names) ? names[bit] : NULL;
}

enum exit_status command_objects(const struct options *options)
{
	struct iwcm_channel *const channel = open_channel(options, false);
	json_t *const programs = json_array();
	struct answer answer = { 0 };
	size_t count = 0;

	for (; devices_ask_next(channel, IWCM_ABI_ASK_OBJECTS, options->pid, &answer); count++) {
		if (options->json) {
			append(programs, objects_as_json(&answer));
		} else {
			fputs(count > 0 ? "\n" : "", stdout);
			objects_print_text(&answer);
		}
		free(answer.bytes);
	}
	if (errno != ENOENT)
		fail_new_call("cannot ask for the objects");
	if (count == 0 && options->pid)
		errx(EXIT_FAILED, "you have no process %u with a QP or an id on this daemon",
		     options->pid);
	if (options->json)
		print_line(json_incref(programs));
	else if (count == 0)
		warnx("none of your programs has a QP or an id on this daemon");
	json_decref(programs);
	iwcm_close(channel);
	return EXIT_OK;
}
