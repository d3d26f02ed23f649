/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/peer_user.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <string.h>

#include "common/addr.h"
#include "common/syscalls.h"
#include "control/gids.h"

bool peer_is_here(const struct iwcm_id_info *info)
{
	const struct in6_addr gid = addr_as_v6(&info->remote);

	return info->partner != 0 || addr_same_host(&info->local, &info->remote) ||
	       gid_is_local(&gid);
}

static void put_address(const union iwcm_addr *addr, __be32 address[], __be16 *port)
{
	*port = htons(addr_port(addr));
	if (addr->sa.sa_family == AF_INET)
		address[0] = addr->in.sin_addr.s_addr;
	else
		memcpy(address, &addr->in6.sin6_addr, sizeof(addr->in6.sin6_addr));
}

static union iwcm_addr unmapped(const union iwcm_addr *addr)
{
	const struct in6_addr address = addr_as_v6(addr);

	return addr_from_v6(&address, addr_port(addr));
}

/* Finds the TCP socket at own that is connected to peer or, failing that, the listener there. */
static bool find_socket(union iwcm_addr own, union iwcm_addr peer, struct inet_diag_msg *found)
{
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = {
		{ .nlmsg_len = sizeof(request),
		  .nlmsg_type = SOCK_DIAG_BY_FAMILY,
		  .nlmsg_flags = NLM_F_REQUEST },
		{ .sdiag_family = (uint8_t)own.sa.sa_family,
		  .sdiag_protocol = IPPROTO_TCP,
		  .id.idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } },
	};
	struct {
		struct nlmsghdr header;
		struct inet_diag_msg body;
	} reply = { 0 };
	const int fd = sys_socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

	if (fd < 0)
		return false;
	put_address(&own, request.body.id.idiag_src, &request.body.id.idiag_sport);
	put_address(&peer, request.body.id.idiag_dst, &request.body.id.idiag_dport);

	const bool has_answer = sys_send(fd, &request, sizeof(request), 0) == sizeof(request) &&
	                        sys_recv(fd, &reply, sizeof(reply), MSG_DONTWAIT) == sizeof(reply);
	sys_close(fd);
	*found = reply.body;
	return has_answer && reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
}

bool peer_is_trusted(const struct iwcm_id_info *info)
{
	/* An accepted socket is the daemon's, so of a responder we look at its listener. */
	const bool is_responder = info->role == IWCM_ROLE_ACTIVE;
	union iwcm_addr ours = unmapped(&info->local);
	struct inet_diag_msg theirs;

	if (info->standing != IWCM_STANDING_UNKNOWN)
		return info->standing == IWCM_STANDING_SAME_USER;
	if (!peer_is_here(info))
		return true;
	if (is_responder)
		addr_set_port(&ours, 0);
	/* A socket that has been closed has no inode, and passes for root's. */
	return find_socket(unmapped(&info->remote), ours, &theirs) &&
	       theirs.idiag_state == (is_responder ? TCP_LISTEN : TCP_ESTABLISHED) &&
	       theirs.idiag_inode != 0 && theirs.idiag_uid == geteuid();
}
