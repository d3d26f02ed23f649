pkglib_LTLIBRARIES = libiwcm-verbs.la libiwcm-facade.la

libiwcm_verbs_la_SOURCES = \
	src/verbs/async.c \
	src/verbs/async.h \
	src/verbs/bell.c \
	src/verbs/bell.h \
	src/verbs/builder.c \
	src/verbs/builder.h \
	src/verbs/by_hand.c \
	src/verbs/by_hand.h \
	src/verbs/completion.c \
	src/verbs/cq.c \
	src/verbs/cq.h \
	src/verbs/cq_extended.c \
	src/verbs/deadlines.c \
	src/verbs/deadlines.h \
	src/verbs/device.c \
	src/verbs/device.h \
	src/verbs/exit.c \
	src/verbs/fork.c \
	src/verbs/fork.h \
	src/verbs/hooks.c \
	src/verbs/link.c \
	src/verbs/link.h \
	src/verbs/loader.c \
	src/verbs/memory.c \
	src/verbs/memory.h \
	src/verbs/post.c \
	src/verbs/progress.c \
	src/verbs/progress.h \
	src/verbs/qp.c \
	src/verbs/qp.h \
	src/verbs/qp_conn.c \
	src/verbs/qp_number.c \
	src/verbs/qp_number.h \
	src/verbs/qp_state.c \
	src/verbs/srq.c \
	src/verbs/srq.h \
	src/verbs/turns.c \
	src/verbs/turns.h \
	src/verbs/ucma.c \
	src/verbs/ucma.h \
	src/verbs/ucma_address.c \
	src/verbs/ucma_commands.h \
	src/verbs/ucma_connection.c \
	src/verbs/ucma_id.c \
	src/verbs/ucma_id.h \
	src/verbs/ucma_link.c \
	src/verbs/ucma_link.h \
	src/verbs/unsupported.c \
	src/verbs/verbose.c \
	src/verbs/verbose.h
libiwcm_verbs_la_LIBADD = $(DATA_PATH)
libiwcm_verbs_la_LDFLAGS = -avoid-version \
	-Wl,--version-script=$(srcdir)/src/verbs/libiwcm-verbs.map
EXTRA_libiwcm_verbs_la_DEPENDENCIES = src/verbs/libiwcm-verbs.map
EXTRA_DIST += src/verbs/libiwcm-verbs.map

libiwcm_facade_la_SOURCES = src/verbs/facade.c
libiwcm_facade_la_LIBADD = libiwcm-verbs.la $(VERBS_LIBS)
libiwcm_facade_la_LDFLAGS = -module -avoid-version
