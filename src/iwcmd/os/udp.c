/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/os/udp.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "common/addr.h"

union control {
	struct cmsghdr header;
	uint8_t bytes[CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

static void set_switch(int fd, int level, int option, int value)
{
	setsockopt(fd, level, option, &value, sizeof(value));
}

bool udp_is_socket(int fd)
{
	return socket_option(fd, SO_TYPE) == SOCK_DGRAM &&
	       socket_option(fd, SO_PROTOCOL) == IPPROTO_UDP;
}

int udp_serve(int fd, uint16_t port)
{
	union iwcm_addr any = { .in6.sin6_family = (sa_family_t)socket_option(fd, SO_DOMAIN) };

	if (any.sa.sa_family == AF_INET6) {
		set_switch(fd, IPPROTO_IPV6, IPV6_V6ONLY, false);
		set_switch(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, true);
	} else {
		set_switch(fd, IPPROTO_IP, IP_PKTINFO, true);
	}
	addr_set_port(&any, port);
	return bind(fd, &any.sa, addr_len(&any)) == 0 ? 0 : errno;
}

void udp_prepare_to_ask(int fd, const union iwcm_addr *source)
{
	union iwcm_addr any_port = *source;

	set_switch(fd, IPPROTO_IP, IP_RECVERR, true);
	set_switch(fd, IPPROTO_IPV6, IPV6_RECVERR, true);
	addr_set_port(&any_port, 0);
	(void)bind(fd, &any_port.sa, addr_len(&any_port)); /* or else the route chooses */
}

static union iwcm_addr destination_in(const struct cmsghdr *header)
{
	struct in_pktinfo v4;
	struct in6_pktinfo v6;

	if (header && header->cmsg_level == IPPROTO_IP && header->cmsg_type == IP_PKTINFO &&
	    header->cmsg_len == CMSG_LEN(sizeof(v4))) {
		memcpy(&v4, CMSG_DATA(header), sizeof(v4));
		return (union iwcm_addr){ .in = { .sin_family = AF_INET,
			                          .sin_addr = v4.ipi_addr } };
	}
	if (header && header->cmsg_level == IPPROTO_IPV6 && header->cmsg_type == IPV6_PKTINFO &&
	    header->cmsg_len == CMSG_LEN(sizeof(v6))) {
		memcpy(&v6, CMSG_DATA(header), sizeof(v6));
		return (union iwcm_addr){ .in6 = { .sin6_family = AF_INET6,
			                           .sin6_addr = v6.ipi6_addr } };
	}
	return (union iwcm_addr){ .in6.sin6_family = AF_UNSPEC };
}

ssize_t udp_receive(int fd, uint8_t *bytes, size_t room, struct udp_ends *ends)
{
	union control control;
	struct msghdr message = { .msg_name = &ends->remote,
		                  .msg_namelen = sizeof(ends->remote),
		                  .msg_iov = &(struct iovec){ bytes, room },
		                  .msg_iovlen = 1,
		                  .msg_control = &control,
		                  .msg_controllen = sizeof(control) };

	memset(ends, 0, sizeof(*ends));

	const ssize_t len = recvmsg(fd, &message, MSG_DONTWAIT | MSG_TRUNC);
	if (len < 0)
		return -errno;
	ends->local = destination_in(CMSG_FIRSTHDR(&message));
	return len;
}

/* Returns the room that it takes. The kernel refuses a broadcast or multicast address here. */
static size_t put_source(union control *control, const union iwcm_addr *source)
{
	const struct in_pktinfo v4 = { .ipi_spec_dst = source->in.sin_addr };
	const struct in6_pktinfo v6 = { .ipi6_addr = source->in6.sin6_addr };
	const bool is_v4 = source->sa.sa_family == AF_INET;
	const size_t len = is_v4 ? sizeof(v4) : sizeof(v6);

	memset(control, 0, sizeof(*control));
	control->header.cmsg_level = is_v4 ? IPPROTO_IP : IPPROTO_IPV6;
	control->header.cmsg_type = is_v4 ? IP_PKTINFO : IPV6_PKTINFO;
	control->header.cmsg_len = CMSG_LEN(len);
	memcpy(CMSG_DATA(&control->header), is_v4 ? (const void *)&v4 : &v6, len);
	return CMSG_SPACE(len);
}

int udp_send(int fd, const uint8_t *bytes, size_t len, const struct udp_ends *ends)
{
	union control control;
	struct msghdr message = { .msg_name = (void *)&ends->remote,
		                  .msg_namelen = addr_len(&ends->remote),
		                  .msg_iov = &(struct iovec){ (void *)bytes, len },
		                  .msg_iovlen = 1 };

	if (addr_len(&ends->local) != 0) {
		message.msg_control = &control;
		message.msg_controllen = put_source(&control, &ends->local);
	}
	return sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? errno : 0;
}
