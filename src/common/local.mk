noinst_LTLIBRARIES += libcommon.la
libcommon_la_SOURCES = \
	src/common/accessible.c \
	src/common/accessible.h \
	src/common/addr.c \
	src/common/addr.h \
	src/common/bytes.h \
	src/common/cause.c \
	src/common/cause.h \
	src/common/clock.h \
	src/common/copy.h \
	src/common/descriptor.c \
	src/common/descriptor.h \
	src/common/duration.c \
	src/common/duration.h \
	src/common/escape.c \
	src/common/escape.h \
	src/common/hash.h \
	src/common/introduction.c \
	src/common/introduction.h \
	src/common/lines.h \
	src/common/lock.h \
	src/common/mistakes.h \
	src/common/names.c \
	src/common/objects.h \
	src/common/packet.c \
	src/common/packet.h \
	src/common/pcapng.h \
	src/common/syscalls.h \
	src/common/threads.c \
	src/common/threads.h \
	src/common/traffic.h \
	src/common/tsan.h \
	src/common/util.h
