noinst_LTLIBRARIES += libcm.la
libcm_la_SOURCES = \
	src/cm/cm.h \
	src/cm/listener.c \
	src/cm/mapping.c \
	src/cm/node.c \
	src/cm/partner.c \
	src/cm/portmap.c \
	src/cm/portmap.h \
	src/cm/qp_table.c \
	src/cm/setup.c \
	src/cm/step.h \
	src/cm/table.c \
	src/cm/teardown.c
