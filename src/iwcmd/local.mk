sbin_PROGRAMS = iwcmd
iwcmd_SOURCES = src/iwcmd/main.c $(DAEMON_FILES)
iwcmd_LDADD = libcm.la libmpa.la libcommon.la $(DAEMON_LIBS)

# All but main(), for whatever else links the daemon.
DAEMON_FILES = \
	src/iwcmd/call.h \
	src/iwcmd/call_by_hand.c \
	src/iwcmd/call_connection.c \
	src/iwcmd/call_inspect.c \
	src/iwcmd/call_restore.c \
	src/iwcmd/commands.c \
	src/iwcmd/commands.h \
	src/iwcmd/daemon.c \
	src/iwcmd/daemon.h \
	src/iwcmd/door.c \
	src/iwcmd/door.h \
	src/iwcmd/endpoint.c \
	src/iwcmd/endpoint.h \
	src/iwcmd/fault.c \
	src/iwcmd/fault.h \
	src/iwcmd/id.c \
	src/iwcmd/id.h \
	src/iwcmd/lease.c \
	src/iwcmd/lease.h \
	src/iwcmd/link.c \
	src/iwcmd/link.h \
	src/iwcmd/log.c \
	src/iwcmd/log.h \
	src/iwcmd/memory.c \
	src/iwcmd/memory.h \
	src/iwcmd/outbox.c \
	src/iwcmd/outbox.h \
	src/iwcmd/record.c \
	src/iwcmd/record.h \
	src/iwcmd/relay.c \
	src/iwcmd/relay.h \
	src/iwcmd/secure.c \
	src/iwcmd/secure.h \
	src/iwcmd/service.c \
	src/iwcmd/service.h \
	src/iwcmd/settings.c \
	src/iwcmd/settings.h \
	src/iwcmd/stall.c \
	src/iwcmd/stall.h \
	src/iwcmd/stray.c \
	src/iwcmd/stray.h \
	src/iwcmd/tcp.c \
	src/iwcmd/tcp.h \
	src/iwcmd/tls.h \
	src/iwcmd/tls_policy.c \
	src/iwcmd/tls_policy.h \
	src/iwcmd/user.c \
	src/iwcmd/user.h \
	src/iwcmd/value.c \
	src/iwcmd/value.h \
	src/iwcmd/watch.c \
	src/iwcmd/watch.h
DAEMON_LIBS = $(EVENT_LIBS) $(INIH_LIBS) $(OPENSSL_LIBS) $(SYSTEMD_LIBS)
AM_CPPFLAGS += $(OPENSSL_CFLAGS) $(SYSTEMD_CFLAGS)

if HAVE_OPENSSL
DAEMON_FILES += src/iwcmd/tls.c
else
DAEMON_FILES += src/iwcmd/tls_absent.c
endif
