bin_PROGRAMS = iwcmctl
iwcmctl_SOURCES = \
	src/iwcmctl/connect.c \
	src/iwcmctl/daemon.c \
	src/iwcmctl/environment.c \
	src/iwcmctl/environment.h \
	src/iwcmctl/fault.c \
	src/iwcmctl/fault.h \
	src/iwcmctl/inspect.c \
	src/iwcmctl/iwcmctl.h \
	src/iwcmctl/keeper.c \
	src/iwcmctl/keeper.h \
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
	src/iwcmctl/private_daemon.c \
	src/iwcmctl/private_daemon.h \
	src/iwcmctl/probe.c \
	src/iwcmctl/probe.h \
	src/iwcmctl/reach.c \
	src/iwcmctl/reach.h \
	src/iwcmctl/run.c \
	src/iwcmctl/selftest.c \
	src/iwcmctl/summary.c \
	src/iwcmctl/summary.h \
	src/iwcmctl/wait.c
iwcmctl_LDADD = $(DATA_PATH) $(JANSSON_LIBS)
