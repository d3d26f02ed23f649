noinst_LTLIBRARIES += libdatapath.la
libdatapath_la_SOURCES = \
	src/datapath/board.h \
	src/datapath/buffer.h \
	src/datapath/carrier.h \
	src/datapath/conn.c \
	src/datapath/conn.h \
	src/datapath/flow.c \
	src/datapath/inside.h \
	src/datapath/ordering.h \
	src/datapath/pages.h \
	src/datapath/ring.c \
	src/datapath/ring.h \
	src/datapath/segments.c \
	src/datapath/segments.h \
	src/datapath/shared.c \
	src/datapath/socket.c \
	src/datapath/timers.c

DATA_PATH = libdatapath.la libprovider.la libcore.la libmpa.la libclient.la libcommon.la
