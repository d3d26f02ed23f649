noinst_LTLIBRARIES += libdatapath.la
libdatapath_la_SOURCES = \
	src/datapath/backlog.c \
	src/datapath/backlog.h \
	src/datapath/conn.c \
	src/datapath/conn.h \
	src/datapath/ordering.h \
	src/datapath/pages.h \
	src/datapath/ring.c \
	src/datapath/ring.h \
	src/datapath/shared.c \
	src/datapath/socket.c \
	src/datapath/transport.h

DATA_PATH = libdatapath.la librdmap.la libmpa.la libclient.la libcommon.la
