bin_PROGRAMS = iwcmctl
iwcmctl_SOURCES = \
	src/iwcmctl/connect.c \
	src/iwcmctl/daemon.c \
	src/iwcmctl/fault.c \
	src/iwcmctl/inspect.c \
	src/iwcmctl/iwcmctl.h \
	src/iwcmctl/listen.c \
	src/iwcmctl/main.c \
	src/iwcmctl/options.c \
	src/iwcmctl/options.h \
	src/iwcmctl/output.c \
	src/iwcmctl/output.h \
	src/iwcmctl/output_json.c \
	src/iwcmctl/output_prometheus.c \
	src/iwcmctl/output_text.c \
	src/iwcmctl/parse.c \
	src/iwcmctl/parse.h \
	src/iwcmctl/peers.c \
	src/iwcmctl/peers.h \
	src/iwcmctl/probe.c \
	src/iwcmctl/probe.h \
	src/iwcmctl/run.c \
	src/iwcmctl/selftest.c
iwcmctl_LDADD = $(DATA_PATH) $(JANSSON_LIBS)
