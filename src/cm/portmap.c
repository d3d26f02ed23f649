/* SPDX-License-Identifier: BSD-2-Clause */
#include "cm/portmap.h"

#include <string.h>

#include "common/addr.h"
#include "common/bytes.h"

/* Where the fields are. The last is only in a request, and earlier mappers leave it out. */
enum {
	AT_KIND = 0,
	AT_TIME = 1,
	AT_REAL_DIALLER_PORT = 2,
	AT_LISTENER_PORT = 4,
	AT_DIALLER_PORT = 6,
	AT_HANDLE = 8,
	AT_DIALLER = 16,
	AT_LISTENER = 32,
	AT_REAL_DIALLER = 48,
};

/* The first byte. */
enum {
	VERSION_MASK = 0xc0,
	TYPE_MASK = 0x30,
	TYPE_SHIFT = 4,
	IP_VERSION_MASK = 0x0f,
	IP_VERSION_4 = 4,
	IP_VERSION_6 = 6,
};

/* An IPv4 address takes the start of its field, and the rest may hold anything. */
static union iwcm_addr get_address(const uint8_t *in, unsigned int ip_version, uint16_t port)
{
	union iwcm_addr address = { .in6.sin6_family =
		                            ip_version == IP_VERSION_4 ? AF_INET : AF_INET6 };

	if (ip_version == IP_VERSION_4)
		memcpy(&address.in.sin_addr, in, sizeof(address.in.sin_addr));
	else
		memcpy(&address.in6.sin6_addr, in, sizeof(address.in6.sin6_addr));
	addr_set_port(&address, port);
	return address;
}

static void put_address(uint8_t *out, const union iwcm_addr *address)
{
	if (address->sa.sa_family == AF_INET)
		memcpy(out, &address->in.sin_addr, sizeof(address->in.sin_addr));
	else
		memcpy(out, &address->in6.sin6_addr, sizeof(address->in6.sin6_addr));
}

bool portmap_decode(const uint8_t *bytes, size_t len, struct portmap_message *message)
{
	if (len != PORTMAP_LEN && len != PORTMAP_REQUEST_LEN)
		return false;

	const unsigned int ip_version = bytes[AT_KIND] & IP_VERSION_MASK;
	if ((bytes[AT_KIND] & VERSION_MASK) ||
	    (ip_version != IP_VERSION_4 && ip_version != IP_VERSION_6))
		return false;
	*message = (struct portmap_message){
		.type = (bytes[AT_KIND] & TYPE_MASK) >> TYPE_SHIFT,
		.time = bytes[AT_TIME],
		.handle = get_be64(bytes + AT_HANDLE),
		.dialler = get_address(bytes + AT_DIALLER, ip_version,
		                       get_be16(bytes + AT_DIALLER_PORT)),
		.listener = get_address(bytes + AT_LISTENER, ip_version,
		                        get_be16(bytes + AT_LISTENER_PORT)),
	};
	return message->handle != 0;
}

size_t portmap_encode(const struct portmap_message *message, uint8_t out[PORTMAP_REQUEST_LEN])
{
	const unsigned int ip_version =
		message->listener.sa.sa_family == AF_INET ? IP_VERSION_4 : IP_VERSION_6;

	memset(out, 0, PORTMAP_REQUEST_LEN);
	out[AT_KIND] = (uint8_t)(message->type << TYPE_SHIFT | ip_version);
	out[AT_TIME] = message->time;
	put_be16(out + AT_LISTENER_PORT, addr_port(&message->listener));
	put_be16(out + AT_DIALLER_PORT, addr_port(&message->dialler));
	put_be64(out + AT_HANDLE, message->handle);
	put_address(out + AT_DIALLER, &message->dialler);
	put_address(out + AT_LISTENER, &message->listener);
	if (message->type != PORTMAP_REQUEST)
		return PORTMAP_LEN;
	put_be16(out + AT_REAL_DIALLER_PORT, addr_port(&message->dialler));
	put_address(out + AT_REAL_DIALLER, &message->dialler);
	return PORTMAP_REQUEST_LEN;
}
