/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/tls/tls.h"

#include <arpa/inet.h>
#include <malloc.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>

#include "common/addr.h"
#include "common/clock.h"
#include "common/util.h"

enum {
	READ_AHEAD_LEN = 7 * TLS_RECORD_LEN,
	RECORDS_PER_KEY = 1 << 22, /* RFC 8446 section 5.5 allows AES-GCM 2^24.5 */
};

struct tls {
	SSL *ssl;
	struct iwcm_tls_info *info;
	struct tls_failure failure;
	const char
		*error; /* for the info, which only tls_failure() may change after the handshake */
	bool is_write_pending; /* so it must be made again before anything else */
	uint32_t key_update_ms;
	uint32_t records_left; /* for our present key, which also ends at key_due_ns */
	uint64_t key_due_ns;
};

static const char *error_text(unsigned long error)
{
	const char *const text = ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error))
	                                                 : ERR_reason_error_string(error);

	return text ? text : "an unknown error";
}

/* The context */

/* OpenSSL would ask at the terminal. */
static int no_passphrase(char *into, int room, int writing, void *context)
{
	return -1;
}

static bool check_file(int result, const char *key, const char *path, const char *expected)
{
	const unsigned long error = ERR_peek_error();

	if (result == 1)
		return true;
	if (ERR_SYSTEM_ERROR(error))
		log_error("tls.%s: %s: %s", key, path, error_text(error));
	else
		log_error("tls.%s: %s: expected %s, in PEM (%s)", key, path, expected,
		          error_text(error));
	return false;
}

/* Only a warning, since the daemon also serves plain connections, and the clock may be wrong. */
static void warn_if_out_of_date(const X509 *certificate, const char *path)
{
	if (X509_cmp_timeframe(NULL, X509_get0_notBefore(certificate),
	                       X509_get0_notAfter(certificate)) != 0)
		log_error("tls.certificate: %s has expired or is not valid yet, so peers will "
		          "refuse it",
		          path);
}

/* From then on a peer is refused unless there is a current list for each authority above it. */
static int load_crl(SSL_CTX *ctx, const char *path)
{
	X509_STORE *const store = SSL_CTX_get_cert_store(ctx);
	X509_LOOKUP *const lookup = X509_STORE_add_lookup(store, X509_LOOKUP_file());

	return lookup && X509_load_crl_file(lookup, path, X509_FILETYPE_PEM) > 0 &&
	       X509_STORE_set_flags(store, X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
}

static void warn_if_list_has_expired(SSL_CTX *ctx, const char *path)
{
	STACK_OF(X509_OBJECT) *const objects = X509_STORE_get0_objects(SSL_CTX_get_cert_store(ctx));

	for (int i = 0; i < sk_X509_OBJECT_num(objects); i++) {
		const X509_CRL *const list =
			X509_OBJECT_get0_X509_CRL(sk_X509_OBJECT_value(objects, i));

		if (list && X509_cmp_timeframe(NULL, X509_CRL_get0_lastUpdate(list),
		                               X509_CRL_get0_nextUpdate(list)) != 0)
			log_error("tls.crl: %s has a list that has expired or is not valid yet, "
			          "so its authority's peers will be refused",
			          path);
	}
}

static bool load_files(SSL_CTX *ctx, const struct tls_settings *settings)
{
	SSL_CTX_set_default_passwd_cb(ctx, no_passphrase);
	return check_file(SSL_CTX_use_certificate_chain_file(ctx, settings->certificate),
	                  "certificate", settings->certificate, "a certificate") &&
	       check_file(SSL_CTX_use_PrivateKey_file(ctx, settings->key, SSL_FILETYPE_PEM) == 1 &&
	                          SSL_CTX_check_private_key(ctx) == 1,
	                  "key", settings->key, "the certificate's key, with no passphrase") &&
	       check_file(SSL_CTX_load_verify_file(ctx, settings->authority), "authority",
	                  settings->authority, "certificates") &&
	       (!*settings->crl ||
	        check_file(load_crl(ctx, settings->crl), "crl", settings->crl, "revocation lists"));
}

struct tls_context *tls_context_new(const struct tls_settings *settings)
{
	/* A relay frees its buffers after each message, and the heap would shrink and grow with
	 * them. */
	mallopt(M_TRIM_THRESHOLD, 8 * READ_AHEAD_LEN);
	ERR_clear_error();

	SSL_CTX *const ctx = SSL_CTX_new(TLS_method());
	if (!ctx || SSL_CTX_set_min_proto_version(ctx, TLS1_3_VERSION) != 1) {
		log_error("cannot use TLS 1.3: %s", error_text(ERR_peek_error()));
	} else if (load_files(ctx, settings)) {
		warn_if_out_of_date(SSL_CTX_get0_certificate(ctx), settings->certificate);
		warn_if_list_has_expired(ctx, settings->crl);
		SSL_CTX_set_verify(ctx, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
		/* No resumption, so that every peer's certificate is checked afresh. */
		SSL_CTX_set_session_cache_mode(ctx, SSL_SESS_CACHE_OFF);
		SSL_CTX_set_num_tickets(ctx, 0);
		SSL_CTX_set_mode(ctx, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
		SSL_CTX_set_read_ahead(ctx, true);
		return (struct tls_context *)ctx;
	}
	SSL_CTX_free(ctx);
	return NULL;
}

void tls_context_free(struct tls_context *context)
{
	SSL_CTX_free((SSL_CTX *)context);
}

/* Who the peer is */

static void copy_subject(char *out, size_t room, const X509 *certificate)
{
	BIO *const text = BIO_new(BIO_s_mem());
	size_t len = 0;

	if (text && X509_NAME_print_ex(text, X509_get_subject_name(certificate), 0,
	                               XN_FLAG_RFC2253 & ~ASN1_STRFLGS_ESC_MSB) > 0)
		BIO_read_ex(text, out, room - 1, &len);
	out[len] = '\0';
	BIO_free(text);
}

static void add_name(char *out, size_t room, const GENERAL_NAME *name)
{
	int type;
	const ASN1_STRING *const value = GENERAL_NAME_get0_value(name, &type);
	const size_t used = strlen(out);
	char address[INET6_ADDRSTRLEN];

	if (type != GEN_DNS && type != GEN_IPADD)
		return;

	const char *text = (const char *)ASN1_STRING_get0_data(value);
	int len = ASN1_STRING_length(value);
	if (type == GEN_IPADD) {
		if (len != sizeof(struct in_addr) && len != sizeof(struct in6_addr))
			return;
		text = inet_ntop(len == sizeof(struct in_addr) ? AF_INET : AF_INET6, text, address,
		                 sizeof(address));
		len = sizeof(address);
	}
	snprintf(out + used, room - used, "%s%.*s", used ? ", " : "", len, text);
}

/* For these OpenSSL would tell the peer that its certificate has expired, or has no authority. */
static void take_blame_for_list(X509_STORE_CTX *store, struct iwcm_tls_info *info)
{
	const int error = X509_STORE_CTX_get_error(store);

	if (error != X509_V_ERR_UNABLE_TO_GET_CRL && error != X509_V_ERR_CRL_HAS_EXPIRED &&
	    error != X509_V_ERR_CRL_NOT_YET_VALID && error != X509_V_ERR_CRL_SIGNATURE_FAILURE)
		return;
	snprintf(info->error, sizeof(info->error), "%s", X509_verify_cert_error_string(error));
	X509_STORE_CTX_set_error(store, X509_V_ERR_APPLICATION_VERIFICATION);
}

/* A verify callback, so that a certificate that is refused can be shown too. */
static int note_peer(int verdict, X509_STORE_CTX *store)
{
	const SSL *const ssl =
		X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx());
	struct iwcm_tls_info *const info = SSL_get_app_data(ssl);
	const X509 *const certificate = X509_STORE_CTX_get0_cert(store);

	if (verdict && X509_STORE_CTX_get_error_depth(store) > 0)
		return verdict;
	if (!verdict)
		take_blame_for_list(store, info);

	GENERAL_NAMES *const names =
		X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
	copy_subject(info->subject, sizeof(info->subject), certificate);
	*info->names = '\0';
	for (int i = 0; i < sk_GENERAL_NAME_num(names); i++)
		add_name(info->names, sizeof(info->names), sk_GENERAL_NAME_value(names, i));
	GENERAL_NAMES_free(names);
	return verdict;
}

static bool expect_peer(SSL *ssl, const struct list *names, const union iwcm_addr *peer)
{
	const struct in6_addr address = addr_as_v6(peer);
	const size_t len =
		IN6_IS_ADDR_V4MAPPED(&address) ? sizeof(struct in_addr) : sizeof(address);
	X509_VERIFY_PARAM *const param = SSL_get0_param(ssl);

	X509_VERIFY_PARAM_set_hostflags(param, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
	for (size_t i = 0; i < names->count; i++) {
		if (X509_VERIFY_PARAM_add1_host(param, names->items[i].name, 0) != 1)
			return false;
	}
	return names->count > 0 ||
	       X509_VERIFY_PARAM_set1_ip(param, address.s6_addr + sizeof(address) - len, len) == 1;
}

static void start_key(struct tls *tls)
{
	tls->records_left = RECORDS_PER_KEY;
	tls->key_due_ns = clock_after_ms(tls->key_update_ms);
}

struct tls *tls_new(struct tls_context *context, int fd, bool initiator,
                    const struct tls_settings *settings, const union iwcm_addr *peer,
                    struct iwcm_tls_info *info)
{
	struct tls *const tls = malloc(sizeof(*tls));

	if (!tls)
		return NULL;
	*tls = (struct tls){ .ssl = SSL_new((SSL_CTX *)context),
		             .info = info,
		             .key_update_ms = settings->key_update_ms };
	start_key(tls);
	if (!tls->ssl || SSL_set_fd(tls->ssl, fd) != 1 || SSL_set_app_data(tls->ssl, info) != 1 ||
	    !expect_peer(tls->ssl, &settings->names, peer)) {
		tls_free(tls);
		return NULL;
	}
	SSL_set_verify(tls->ssl, SSL_get_verify_mode(tls->ssl), note_peer);
	if (initiator)
		SSL_set_connect_state(tls->ssl);
	else
		SSL_set_accept_state(tls->ssl);
	return tls;
}

void tls_free(struct tls *tls)
{
	SSL_free(tls->ssl);
	free(tls);
}

/* Failures */

static enum iwcm_reason reason_of_verdict(long verdict)
{
	switch (verdict) {
	case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
	case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
	case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
	case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
	case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
	case X509_V_ERR_CERT_SIGNATURE_FAILURE:
		return IWCM_REASON_TLS_WRONG_AUTHORITY;
	case X509_V_ERR_HOSTNAME_MISMATCH:
	case X509_V_ERR_IP_ADDRESS_MISMATCH:
		return IWCM_REASON_TLS_WRONG_NAME;
	case X509_V_ERR_CERT_HAS_EXPIRED:
	case X509_V_ERR_CERT_NOT_YET_VALID:
		return IWCM_REASON_TLS_EXPIRED;
	case X509_V_ERR_CERT_REVOKED:
		return IWCM_REASON_TLS_REVOKED;
	case X509_V_ERR_APPLICATION_VERIFICATION:
		return IWCM_REASON_TLS_BAD_CRL;
	case X509_V_ERR_INVALID_PURPOSE:
		return IWCM_REASON_TLS_WRONG_PURPOSE;
	default:
		return IWCM_REASON_TLS_BAD_CERTIFICATE;
	}
}

static struct tls_failure failure_of_error(const SSL *ssl, unsigned long error)
{
	switch (ERR_GET_REASON(error)) {
	case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
		return (struct tls_failure){ IWCM_REASON_TLS_WRONG_AUTHORITY, true };
	case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
		return (struct tls_failure){ IWCM_REASON_TLS_EXPIRED, true };
	case SSL_R_SSLV3_ALERT_CERTIFICATE_REVOKED:
		return (struct tls_failure){ IWCM_REASON_TLS_REVOKED, true };
	case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
		return (struct tls_failure){ IWCM_REASON_TLS_WRONG_PURPOSE, true };
	case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE: /* TLS has no alert for a wrong name */
	case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
		return (struct tls_failure){ IWCM_REASON_TLS_BAD_CERTIFICATE, true };
	case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
		return (struct tls_failure){ IWCM_REASON_TLS_BAD_CERTIFICATE, false };
	case SSL_R_WRONG_VERSION_NUMBER: /* the bytes are no TLS record of any version */
	case SSL_R_HTTP_REQUEST:
		if (!SSL_is_init_finished(ssl) && !SSL_get_pending_cipher(ssl))
			return (struct tls_failure){ IWCM_REASON_TLS_PLAIN_PEER, false };
		/* fall through */
	default:
		return (struct tls_failure){ IWCM_REASON_TLS_FAILED, false };
	}
}

/* OpenSSL sends nothing to a peer that does not look like TLS, which then could not tell why. */
static void alert_plain_initiator(const SSL *ssl)
{
	static const uint8_t alert[] = {
		SSL3_RT_ALERT, TLS1_2_VERSION_MAJOR,      TLS1_2_VERSION_MINOR, 0, 2,
		SSL3_AL_FATAL, SSL3_AD_UNEXPECTED_MESSAGE
	};

	send(SSL_get_fd(ssl), alert, sizeof(alert), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void diagnose(struct tls *tls)
{
	const long verdict = SSL_get_verify_result(tls->ssl);
	const unsigned long error = ERR_peek_error();
	const char *text = "";

	if (verdict != X509_V_OK) {
		tls->failure.reason = reason_of_verdict(verdict);
		text = *tls->info->error ? "" : X509_verify_cert_error_string(verdict);
	} else if (error != 0 && !ERR_SYSTEM_ERROR(error) &&
	           ERR_GET_REASON(error) != SSL_R_UNEXPECTED_EOF_WHILE_READING) {
		tls->failure = failure_of_error(tls->ssl, error);
		text = error_text(error);
		if (tls->failure.reason == IWCM_REASON_TLS_PLAIN_PEER && SSL_is_server(tls->ssl))
			alert_plain_initiator(tls->ssl);
	} else if (!SSL_is_server(tls->ssl) && BIO_number_read(SSL_get_rbio(tls->ssl)) == 0) {
		/* A plain MPA responder hangs up on a ClientHello, and sends nothing. */
		tls->failure.reason = IWCM_REASON_TLS_PLAIN_PEER;
		text = "it hung up without a word";
	}
	if (*text)
		tls->error = text;
}

struct tls_failure tls_failure(const struct tls *tls)
{
	if (tls->error)
		snprintf(tls->info->error, sizeof(tls->info->error), "%s", tls->error);
	return tls->failure;
}

/* Moving bytes. OpenSSL's queue of errors must be empty before each call. */

static enum tls_status status_of(struct tls *tls, int result)
{
	switch (SSL_get_error(tls->ssl, result)) {
	case SSL_ERROR_NONE:
		return TLS_OK;
	case SSL_ERROR_WANT_READ:
	case SSL_ERROR_WANT_WRITE:
		return TLS_AGAIN;
	default:
		diagnose(tls);
		return TLS_FAILED;
	}
}

enum tls_status tls_handshake(struct tls *tls)
{
	ERR_clear_error();

	const enum tls_status status = status_of(tls, SSL_do_handshake(tls->ssl));
	if (status != TLS_OK)
		return status;
	snprintf(tls->info->cipher, sizeof(tls->info->cipher), "%s", SSL_get_cipher_name(tls->ssl));
	/* Not sooner, so that a stranger cannot make us hold so much. */
	SSL_set_default_read_buffer_len(tls->ssl, READ_AHEAD_LEN);
	return TLS_OK;
}

enum tls_status tls_read(struct tls *tls, void *into, size_t room, size_t *len)
{
	ERR_clear_error();

	const int result = SSL_read_ex(tls->ssl, into, room, len);
	return SSL_get_error(tls->ssl, result) == SSL_ERROR_ZERO_RETURN ? TLS_END
	                                                                : status_of(tls, result);
}

enum tls_status tls_write(struct tls *tls, const void *bytes, size_t len)
{
	ERR_clear_error();
	if (!tls->is_write_pending &&
	    (--tls->records_left == 0 || clock_now_ns() >= tls->key_due_ns)) {
		/* Each end renews its own key, so the peer is not asked to. */
		if (SSL_key_update(tls->ssl, SSL_KEY_UPDATE_NOT_REQUESTED) != 1)
			return status_of(tls, -1);
		start_key(tls);
	}

	const enum tls_status status = status_of(tls, SSL_write(tls->ssl, bytes, (int)len));
	tls->is_write_pending = status == TLS_AGAIN;
	return status;
}

enum tls_status tls_finish(struct tls *tls)
{
	ERR_clear_error();

	const int result = SSL_shutdown(tls->ssl);
	return result >= 0 ? TLS_OK : status_of(tls, result);
}
