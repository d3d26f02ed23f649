/* SPDX-License-Identifier: BSD-2-Clause */
/* iwcmctl list */
#include <err.h>
#include <stdlib.h>

#include "iwcmctl/output.h"

enum {
	FIRST_ROOM = 64,
};

enum exit_status command_list(const struct options *options)
{
	struct iwcm_channel *const channel = open_channel(options, false);
	struct iwcm_id_info *ids = NULL;
	size_t count = 0;
	size_t room = 0;
	ssize_t added;

	do {
		if (count == room) {
			room = room ? 2 * room : FIRST_ROOM;
			ids = reallocarray(ids, room, sizeof(*ids));
			if (!ids)
				err(EXIT_FAILED, NULL);
		}
		added = iwcm_list_ids(channel, count ? ids[count - 1].number : 0, ids + count,
		                      room - count);
		if (added < 0)
			err(EXIT_NO_DAEMON, "lost the daemon");
		count += (size_t)added;
	} while (added > 0);
	output_for(options)->list(ids, count);
	free(ids);
	iwcm_close(channel);
	return EXIT_OK;
}
