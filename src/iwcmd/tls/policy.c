/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/tls/policy.h"

#include <unistd.h>

#include "common/addr.h"

static const char *missing_file(const struct tls_settings *settings)
{
	if (!*settings->certificate)
		return "certificate";
	if (!*settings->key)
		return "key";
	return *settings->authority ? NULL : "authority";
}

bool tls_policy_load(const struct tls_settings *settings, struct tls_context **context)
{
	const bool has_ports =
		settings->ports.all || settings->ports.count > 0 || settings->by_hand;
	const bool has_more = *settings->certificate || *settings->key || *settings->authority ||
	                      *settings->crl || !settings->peers.all || settings->names.count > 0 ||
	                      settings->users.all || settings->users.count > 0;

	*context = NULL;
	if (!has_ports && !has_more)
		return true;
	/* Whoever filled in a part of [tls] expects TLS, and must not get plain connections. */
	if (!has_ports)
		log_error("[tls] has settings, but tls.ports is none; name the ports, or all");
	else if (missing_file(settings))
		log_error("tls.%s is set, so tls.%s must name a file",
		          settings->by_hand ? "by_hand" : "ports", missing_file(settings));
	else
		*context = tls_context_new(settings);
	return *context;
}

bool tls_policy_covers(const struct tls_settings *settings, uint16_t port,
                       const union iwcm_addr *peer)
{
	if (!list_has_port(&settings->ports, port))
		return false;
	if (!peer)
		return settings->peers.all;

	const struct in6_addr address = addr_as_v6(peer);
	return list_has_address(&settings->peers, &address);
}

bool tls_policy_covers_by_hand(const struct tls_settings *settings, const union iwcm_addr *peer)
{
	const struct in6_addr address = addr_as_v6(peer);

	return (settings->by_hand || settings->ports.all) &&
	       list_has_address(&settings->peers, &address);
}

/* Root and the daemon's own user can read the key anyway. */
bool tls_policy_allows(const struct tls_settings *settings, uid_t uid)
{
	return uid == 0 || uid == geteuid() || list_has_user(&settings->users, uid);
}
