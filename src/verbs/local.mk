pkglib_LTLIBRARIES = libiwcm-verbs.la

libiwcm_verbs_la_SOURCES = \
	src/verbs/bell.c \
	src/verbs/bell.h \
	src/verbs/cq.c \
	src/verbs/cq.h \
	src/verbs/device.c \
	src/verbs/device.h \
	src/verbs/fork.c \
	src/verbs/hooks.c \
	src/verbs/memory.c \
	src/verbs/memory.h \
	src/verbs/post.c \
	src/verbs/progress.c \
	src/verbs/progress.h \
	src/verbs/qp.c \
	src/verbs/qp.h \
	src/verbs/qp_conn.c \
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
libiwcm_verbs_la_LDFLAGS = -module -avoid-version \
	-Wl,--version-script=$(srcdir)/src/verbs/libiwcm-verbs.map
EXTRA_libiwcm_verbs_la_DEPENDENCIES = src/verbs/libiwcm-verbs.map
EXTRA_DIST += src/verbs/libiwcm-verbs.map
