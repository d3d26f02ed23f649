sbin_PROGRAMS = iwcmd
iwcmd_SOURCES = src/iwcmd/main.c $(DAEMON_FILES)
iwcmd_LDADD = libcm.la libmpa.la libcommon.la $(DAEMON_LIBS)

# All but main(), for whatever else links the daemon.
DAEMON_FILES = \
	src/iwcmd/clients/clients.c \
	src/iwcmd/clients/clients.h \
	src/iwcmd/clients/lease.c \
	src/iwcmd/clients/lease.h \
	src/iwcmd/clients/link.c \
	src/iwcmd/clients/link.h \
	src/iwcmd/clients/outbox.c \
	src/iwcmd/clients/outbox.h \
	src/iwcmd/clients/user.c \
	src/iwcmd/clients/user.h \
	src/iwcmd/commands/admission.c \
	src/iwcmd/commands/admission.h \
	src/iwcmd/commands/by_hand.c \
	src/iwcmd/commands/call.h \
	src/iwcmd/commands/connection.c \
	src/iwcmd/commands/devices.c \
	src/iwcmd/commands/dispatch.c \
	src/iwcmd/commands/dispatch.h \
	src/iwcmd/commands/idle.c \
	src/iwcmd/commands/inspect.c \
	src/iwcmd/commands/restore.c \
	src/iwcmd/connections/accept.c \
	src/iwcmd/connections/accept.h \
	src/iwcmd/connections/actions.c \
	src/iwcmd/connections/actions.h \
	src/iwcmd/connections/connections.c \
	src/iwcmd/connections/connections.h \
	src/iwcmd/connections/deadline.c \
	src/iwcmd/connections/deadline.h \
	src/iwcmd/connections/describe.c \
	src/iwcmd/connections/describe.h \
	src/iwcmd/connections/fault.c \
	src/iwcmd/connections/fault.h \
	src/iwcmd/connections/frame.c \
	src/iwcmd/connections/frame.h \
	src/iwcmd/connections/id.c \
	src/iwcmd/connections/id.h \
	src/iwcmd/connections/lookup.c \
	src/iwcmd/connections/lookup.h \
	src/iwcmd/connections/mapper.c \
	src/iwcmd/connections/mapper.h \
	src/iwcmd/connections/memory.c \
	src/iwcmd/connections/memory.h \
	src/iwcmd/connections/multipath.c \
	src/iwcmd/connections/multipath.h \
	src/iwcmd/connections/qp_port.c \
	src/iwcmd/connections/qp_port.h \
	src/iwcmd/connections/record.c \
	src/iwcmd/connections/record.h \
	src/iwcmd/connections/relaying.c \
	src/iwcmd/connections/relaying.h \
	src/iwcmd/connections/watch.c \
	src/iwcmd/connections/watch.h \
	src/iwcmd/daemon.c \
	src/iwcmd/daemon.h \
	src/iwcmd/os/cards.c \
	src/iwcmd/os/cards.h \
	src/iwcmd/os/closer.c \
	src/iwcmd/os/closer.h \
	src/iwcmd/os/endpoint.c \
	src/iwcmd/os/endpoint.h \
	src/iwcmd/os/interface.c \
	src/iwcmd/os/interface.h \
	src/iwcmd/os/log.c \
	src/iwcmd/os/log.h \
	src/iwcmd/os/mptcp.c \
	src/iwcmd/os/mptcp.h \
	src/iwcmd/os/service.c \
	src/iwcmd/os/service.h \
	src/iwcmd/os/stall.c \
	src/iwcmd/os/stall.h \
	src/iwcmd/os/tcp.c \
	src/iwcmd/os/tcp.h \
	src/iwcmd/os/thread.c \
	src/iwcmd/os/thread.h \
	src/iwcmd/os/timer.c \
	src/iwcmd/os/timer.h \
	src/iwcmd/os/udp.c \
	src/iwcmd/os/udp.h \
	src/iwcmd/settings/settings.c \
	src/iwcmd/settings/settings.h \
	src/iwcmd/settings/tidy.c \
	src/iwcmd/settings/tidy.h \
	src/iwcmd/settings/value.c \
	src/iwcmd/settings/value.h \
	src/iwcmd/tls/policy.c \
	src/iwcmd/tls/policy.h \
	src/iwcmd/tls/relay.c \
	src/iwcmd/tls/relay.h \
	src/iwcmd/tls/shift.c \
	src/iwcmd/tls/shift.h \
	src/iwcmd/tls/tls.h
DAEMON_LIBS = $(EVENT_LIBS) $(INIH_LIBS) $(OPENSSL_LIBS) $(SYSTEMD_LIBS)
AM_CPPFLAGS += $(OPENSSL_CFLAGS) $(SYSTEMD_CFLAGS)

if HAVE_OPENSSL
DAEMON_FILES += src/iwcmd/tls/tls.c
else
DAEMON_FILES += src/iwcmd/tls/absent.c
endif
