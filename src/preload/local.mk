pkglib_LTLIBRARIES = libiwcm-verbs.la libiwcm-facade.la

# It compiles the data path for itself, so that all of it can be optimised together.
libiwcm_verbs_la_SOURCES = $(libcore_la_SOURCES) $(libprovider_la_SOURCES) \
	$(libdatapath_la_SOURCES) $(DEVICE_FILES) \
	src/preload/exit.c \
	src/preload/hook.h \
	src/preload/hooks.c \
	src/preload/loader.c \
	src/preload/paths.c \
	src/preload/sysfs.c \
	src/preload/sysfs.h \
	src/preload/tree.c \
	src/preload/tree.h \
	src/preload/view.c \
	src/preload/view.h
libiwcm_verbs_la_CFLAGS = $(AM_CFLAGS) $(LTO_CFLAGS)
libiwcm_verbs_la_LIBADD = libmpa.la libclient.la libcommon.la
libiwcm_verbs_la_LDFLAGS = -avoid-version \
	-Wl,--version-script=$(srcdir)/src/preload/libiwcm-verbs.map
EXTRA_libiwcm_verbs_la_DEPENDENCIES = src/preload/libiwcm-verbs.map
EXTRA_DIST += src/preload/libiwcm-verbs.map

libiwcm_facade_la_SOURCES = src/preload/facade.c
libiwcm_facade_la_LIBADD = libiwcm-verbs.la $(VERBS_LIBS)
libiwcm_facade_la_LDFLAGS = -module -avoid-version
