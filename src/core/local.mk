noinst_LTLIBRARIES += libcore.la
libcore_la_SOURCES = \
	src/core/buffers.c \
	src/core/buffers.h \
	src/core/completer.c \
	src/core/cq.c \
	src/core/cq.h \
	src/core/datagram.c \
	src/core/datagram.h \
	src/core/direct.c \
	src/core/error.h \
	src/core/fifo.h \
	src/core/key_table.c \
	src/core/key_table.h \
	src/core/local_work.c \
	src/core/names.c \
	src/core/names.h \
	src/core/packet.h \
	src/core/packets.c \
	src/core/post.c \
	src/core/qp.c \
	src/core/qp.h \
	src/core/qp_state.c \
	src/core/region.c \
	src/core/region.h \
	src/core/requester.c \
	src/core/responder.c \
	src/core/roles.h \
	src/core/srq.c \
	src/core/srq.h \
	src/core/steering.c \
	src/core/tap.h \
	src/core/unreliable.c \
	src/core/window.c \
	src/core/window.h \
	src/core/wq.c \
	src/core/wq.h
