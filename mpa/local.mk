noinst_LTLIBRARIES += libmpa.la
libmpa_la_SOURCES = mpa/fpdu.c mpa/frame.c mpa/negotiate.c
libmpa_la_LIBADD = $(ISAL_LIBS)

lib_LTLIBRARIES += libiwcm-mpa.la
libiwcm_mpa_la_SOURCES =
libiwcm_mpa_la_LIBADD = libmpa.la
libiwcm_mpa_la_LDFLAGS = -version-info 0:0:0 -Wl,--version-script=$(srcdir)/mpa/libiwcm-mpa.map
EXTRA_libiwcm_mpa_la_DEPENDENCIES = mpa/libiwcm-mpa.map
EXTRA_DIST += mpa/libiwcm-mpa.map
