pkglib_LTLIBRARIES = libiwcm-verbs.la libiwcm-facade.la

libiwcm_verbs_la_SOURCES = $(DEVICE_FILES) \
	src/preload/exit.c \
	src/preload/hooks.c \
	src/preload/loader.c
libiwcm_verbs_la_LIBADD = $(DATA_PATH)
libiwcm_verbs_la_LDFLAGS = -avoid-version \
	-Wl,--version-script=$(srcdir)/src/preload/libiwcm-verbs.map
EXTRA_libiwcm_verbs_la_DEPENDENCIES = src/preload/libiwcm-verbs.map
EXTRA_DIST += src/preload/libiwcm-verbs.map

libiwcm_facade_la_SOURCES = src/preload/facade.c
libiwcm_facade_la_LIBADD = libiwcm-verbs.la $(VERBS_LIBS)
libiwcm_facade_la_LDFLAGS = -module -avoid-version
