noinst_LTLIBRARIES += libclient.la
libclient_la_SOURCES = \
	src/libiwcm/by_hand.c \
	src/libiwcm/calls.c \
	src/libiwcm/channel.c \
	src/libiwcm/channel.h \
	src/libiwcm/device.c \
	src/libiwcm/device.h \
	src/libiwcm/events.c \
	src/libiwcm/events.h \
	src/libiwcm/handoff.c \
	src/libiwcm/handoff.h \
	src/libiwcm/idle.c \
	src/libiwcm/idle.h \
	src/libiwcm/inspect.c \
	src/libiwcm/locate.c \
	src/libiwcm/locate.h \
	src/libiwcm/open.c \
	src/libiwcm/outage.c \
	src/libiwcm/outage.h \
	src/libiwcm/relink.c \
	src/libiwcm/relink.h \
	src/libiwcm/socket.c \
	src/libiwcm/socket.h \
	src/libiwcm/uplink.c \
	src/libiwcm/uplink.h

lib_LTLIBRARIES += libiwcm.la
libiwcm_la_SOURCES =
libiwcm_la_LIBADD = libclient.la libcommon.la
libiwcm_la_LDFLAGS = -version-info 1:0:1 -Wl,--version-script=$(srcdir)/src/libiwcm/libiwcm.map
EXTRA_libiwcm_la_DEPENDENCIES = src/libiwcm/libiwcm.map
EXTRA_DIST += src/libiwcm/libiwcm.map
