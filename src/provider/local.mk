noinst_LTLIBRARIES += libprovider.la
libprovider_la_SOURCES = \
	src/provider/iwarp/iwarp.h \
	src/provider/iwarp/receive.c \
	src/provider/iwarp/transmit.c \
	src/provider/iwarp/wire.c \
	src/provider/iwarp/wire.h \
	src/provider/native/datagram.c \
	src/provider/native/datagram.h \
	src/provider/native/native.c \
	src/provider/native/native.h \
	src/provider/provider.h
