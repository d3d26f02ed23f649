/* SPDX-License-Identifier: BSD-2-Clause */
/* The port mapper's datagrams. An input is one of them. */
#include "cm/portmap.h"
#include "common/addr.h"
#include "fuzz/fuzz.h"

const char *fuzz_prepare(void)
{
	return NULL;
}

static void check_round_trip(const struct portmap_message *message)
{
	uint8_t bytes[PORTMAP_REQUEST_LEN];
	struct portmap_message again;

	require(portmap_decode(bytes, portmap_encode(message, bytes), &again));
	require(again.type == message->type && again.time == message->time);
	require(again.handle == message->handle && addr_equal(&again.dialler, &message->dialler) &&
	        addr_equal(&again.listener, &message->listener));
}

void fuzz_one(struct input input)
{
	uint8_t answer[PORTMAP_REQUEST_LEN];
	struct portmap_message message;

	if (!portmap_decode(input.bytes, input.len, &message))
		return;
	require(message.type <= PORTMAP_REJECT && message.handle != 0);
	check_round_trip(&message);
	/* Or a forged source would make an amplifier of us. */
	message.type = PORTMAP_ACCEPT;
	require(portmap_encode(&message, answer) <= input.len);
}
