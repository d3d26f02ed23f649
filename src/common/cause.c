/* SPDX-License-Identifier: BSD-2-Clause */
#include "common/cause.h"

#include <errno.h>
#include <iwcm/iwcm.h>
#include <stdio.h>
#include <string.h>

#include "common/util.h"

/* Figure 9 of RFC 5040, section 7.2 of RFC 5041, and section 8 of RFC 5044 and of RFC 6581. */
static const struct {
	uint16_t code;
	const char *text;
} terminates[] = {
	{ 0x0000, "its sender had a local error, such as a bad lkey or a full CQ" },
	{ 0x00f0, "a fault was injected into a request" },
	{ 0x00f1, "a fault was injected, as if a key had been refused" },
	{ 0x00f2, "a fault was injected, as if a request had been refused" },
	{ 0x00f3, "a fault was injected, as if a Send were too long for its receive" },
	{ 0x00f4, "a fault was injected into a receive" },
	{ 0x0100, "a Read or atomic named an unknown rkey" },
	{ 0x0101, "a Read or atomic was out of bounds" },
	{ 0x0102, "a Read or atomic lacked the access right" },
	{ 0x0103, "a Read or atomic named another protection domain's rkey" },
	{ 0x0104, "a Read's address wrapped" },
	{ 0x0109, "a key cannot be invalidated" },
	{ 0x01ff, "an unspecified protection error" },
	{ 0x0205, "bad RDMAP version" },
	{ 0x0206, "unexpected opcode" },
	{ 0x0207, "too many Reads, a malformed one, or a misaligned atomic" },
	{ 0x0208, "its sender's whole device has failed" },
	{ 0x0209, "a key cannot be invalidated" },
	{ 0x02ff, "an unspecified error, such as a receive with a bad lkey" },
	{ 0x1000, "its sender had a local error in placing data" },
	{ 0x1100, "a Write or Read Response named an unknown or unwritable rkey" },
	{ 0x1101, "a Write or Read Response was out of bounds" },
	{ 0x1102, "a Write named another protection domain's rkey" },
	{ 0x1103, "a Write's address wrapped" },
	{ 0x1104, "bad DDP version" },
	{ 0x1201, "bad queue number" },
	{ 0x1202, "a Send found no receive posted" },
	{ 0x1203, "a message was out of sequence" },
	{ 0x1204, "a segment was out of order" },
	{ 0x1205, "a Send was too long for its receive" },
	{ 0x1206, "bad DDP version" },
	{ 0x2001, "its sender has lost the TCP connection" },
	{ 0x2002, "bad CRC; the sender's buffer may have changed in flight, see data.crc_copy" },
	{ 0x2003, "bad marker or length" },
	{ 0x2004, "a bad MPA Request or Reply" },
	{ 0x2005, "its sender could not use the MPA Reply, as for too much private data" },
	{ 0x2006, "insufficient IRD" },
	{ 0x2007, "no matching ready-to-receive type" },
};

const char *terminate_text(uint16_t code)
{
	/* A local error may have any code. */
	const uint16_t meant = code <= UINT8_MAX && !terminate_is_injected(code) ? 0 : code;

	for (size_t i = 0; i < ARRAY_LEN(terminates); i++) {
		if (terminates[i].code == meant)
			return terminates[i].text;
	}
	return NULL;
}

const char *portmap_text(enum iwcm_portmap portmap)
{
	static const char *const texts[] = {
		[IWCM_PORTMAP_ASKED] = "the port mapper was asked",
		[IWCM_PORTMAP_MAPPED] = "the port mapper named another port",
		[IWCM_PORTMAP_UNMAPPED] = "the port mapper named the same port",
		[IWCM_PORTMAP_REJECTED] = "the port mapper knows no such listener",
		[IWCM_PORTMAP_ABSENT] = "the host has no port mapper",
		[IWCM_PORTMAP_SILENT] = "no port mapper answered on UDP port 3935",
		[IWCM_PORTMAP_ANSWERING] = "we answer as the port mapper",
		[IWCM_PORTMAP_LEFT_TO_OTHERS] = "the port mapper's UDP port 3935 is left to others",
	};

	return (size_t)portmap < ARRAY_LEN(texts) ? texts[portmap] : NULL;
}

bool reason_is_orderly(enum iwcm_reason reason)
{
	return reason == IWCM_REASON_LOCAL_CLOSE || reason == IWCM_REASON_PEER_CLOSED ||
	       reason == IWCM_REASON_ID_DESTROYED || reason == IWCM_REASON_OWNER_DIED ||
	       reason == IWCM_REASON_OPERATOR;
}

bool reason_is_symptom(enum iwcm_reason reason)
{
	return reason == IWCM_REASON_PEER_CLOSED || reason == IWCM_REASON_RESET;
}

/*
 * A data path takes any send that fails for a reset. Sends also fail once the peer has closed, or
 * once the daemon has sent the FIN for an operator.
 */
static bool explains_failed_send(enum iwcm_reason recorded, enum cause_source source)
{
	return (source == CAUSE_DATA_PATH_FOUND && recorded == IWCM_REASON_PEER_CLOSED) ||
	       (source == CAUSE_DATA_PATH_REPORT && recorded == IWCM_REASON_OPERATOR);
}

bool cause_yields_to(const struct iwcm_cause *recorded, enum iwcm_reason reason,
                     enum cause_source source)
{
	const enum iwcm_reason first = recorded->reason;

	if (reason == IWCM_REASON_NONE)
		return false;
	if (first == IWCM_REASON_NONE)
		return true;
	if (reason_is_orderly(reason))
		return source == CAUSE_DATA_PATH_REPORT && reason == IWCM_REASON_LOCAL_CLOSE &&
		       first == IWCM_REASON_PEER_CLOSED;
	if (reason_is_orderly(first))
		return reason != IWCM_REASON_RESET || !explains_failed_send(first, source);
	if (reason_is_terminate(reason) && reason_is_symptom(first))
		return true;
	return recorded->from_partner && !reason_is_symptom(reason);
}

bool cause_has_terminate(const struct iwcm_cause *cause)
{
	return !cause->from_partner && reason_is_terminate(cause->reason);
}

static const char *whose(const struct iwcm_cause *cause)
{
	if (cause_is_injected(cause))
		return cause->from_partner ? "at the other end, a fault was injected, and "
		                           : "a fault was injected, as if ";
	switch (cause->reason) {
	case IWCM_REASON_TLS_WRONG_PURPOSE:
	case IWCM_REASON_TLS_WRONG_AUTHORITY:
	case IWCM_REASON_TLS_WRONG_NAME:
	case IWCM_REASON_TLS_EXPIRED:
	case IWCM_REASON_TLS_REVOKED:
	case IWCM_REASON_TLS_BAD_CERTIFICATE:
		return cause->from_partner ? "the peer refused us: " : "we refused the peer: ";
	default:
		return cause->from_partner ? "at the other end, " : "";
	}
}

struct cause_text cause_format(const struct iwcm_cause *cause)
{
	const char *const text = iwcm_reason_text(cause->reason);
	const char *const name = iwcm_reason_name(cause->reason);
	const char *const detail = terminate_text(cause->terminate);
	struct cause_text out;

	if (cause_has_terminate(cause))
		snprintf(out.text, sizeof(out.text), "%s: %s (%s 0x%04x)", text,
		         detail ? detail : "an unknown code", name, cause->terminate);
	else
		snprintf(out.text, sizeof(out.text), "%s%s (%s%s%s)", whose(cause), text, name,
		         cause->status ? ", " : "", cause->status ? strerror(-cause->status) : "");
	return out;
}

struct cause_text cause_format_errno(int error, enum iwcm_reason limit)
{
	struct cause_text out;

	if (error == EDQUOT)
		return cause_format(
			&(struct iwcm_cause){ .status = -error, .reason = (uint8_t)limit });
	snprintf(out.text, sizeof(out.text), "%s", strerror(error));
	return out;
}
