ACLOCAL_AMFLAGS = -I m4

relative_to_bin = $(shell realpath -ms --relative-to='$(bindir)' '$(1)')

AM_CPPFLAGS = -include config.h -I$(srcdir)/include -I$(srcdir)/src \
	$(EVENT_CFLAGS) $(INIH_CFLAGS) $(ISAL_CFLAGS) $(JANSSON_CFLAGS) $(VERBS_CFLAGS) \
	-DSBINDIR='"$(sbindir)"' -DSYSCONFDIR='"$(sysconfdir)"' \
	-DBIN_TO_SBIN='"$(call relative_to_bin,$(sbindir))"' \
	-DBIN_TO_PKGLIB='"$(call relative_to_bin,$(pkglibdir))"'

# Callbacks and the verbs interface fix many a parameter that is of no use to us.
BASE_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wno-unused-parameter -Wshadow \
	-Wmissing-prototypes -Wstrict-prototypes -Wformat=2
AM_CFLAGS = $(BASE_CFLAGS) $(STRICT_CFLAGS)

pkginclude_HEADERS = include/iwcm/abi.h include/iwcm/inspect.h include/iwcm/iwcm.h \
	include/iwcm/mpa.h include/iwcm/records.h include/iwcm/types.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = iwcm.pc iwcm-mpa.pc
dist_doc_DATA = README.md LICENSE $(wildcard $(srcdir)/docs/*.md $(srcdir)/docs/*.svg)
examplesdir = $(docdir)/examples
dist_examples_DATA = examples/client.c examples/heartbeat.c examples/server.c
dist_examples_SCRIPTS = examples/reconnect.sh

EXTRA_DIST = .clang-format .clang-tidy .dockerignore Dockerfile action.yml autogen.sh debian scripts

install-exec-hook: remove-la-files
install-data-hook: install-man-links set-unit-paths set-pc-paths
uninstall-hook: uninstall-man-links uninstall-libraries

# Programs and the preloaded device carry their own copy of each part, so that an installed tree
# works wherever it is put.
noinst_LTLIBRARIES =
lib_LTLIBRARIES =
DEVICE_FILES =

noinst_PROGRAMS = examples/client examples/server
examples_client_LDADD = libiwcm.la
examples_server_LDADD = libiwcm.la

include install.mk
include conf/local.mk
include man/local.mk
include mpa/local.mk
include src/common/local.mk
include src/cm/local.mk
include src/libiwcm/local.mk
include src/core/local.mk
include src/provider/local.mk
include src/datapath/local.mk
include src/events/local.mk
include src/engine/local.mk
include src/tap/local.mk
include src/control/local.mk
include src/verbs/local.mk
include src/ucma/local.mk
include src/preload/local.mk
include src/iwcmd/local.mk
include src/iwcmctl/local.mk
include tests/local.mk
include tests/package/local.mk
