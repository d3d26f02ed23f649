noinst_LTLIBRARIES += librdmap.la
librdmap_la_SOURCES = \
	src/rdmap/answers.c \
	src/rdmap/inbound.h \
	src/rdmap/receive.c \
	src/rdmap/region.c \
	src/rdmap/region.h \
	src/rdmap/requests.c \
	src/rdmap/stream.h \
	src/rdmap/transmit.c \
	src/rdmap/wire.c \
	src/rdmap/wire.h \
	src/rdmap/work.c \
	src/rdmap/work.h
