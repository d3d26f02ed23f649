DEVICE_FILES += \
	src/engine/claim.c \
	src/engine/deadlines.c \
	src/engine/deadlines.h \
	src/engine/endpoint.c \
	src/engine/endpoint.h \
	src/engine/engine.c \
	src/engine/engine.h \
	src/engine/inside.h \
	src/engine/keys.c \
	src/engine/keys.h \
	src/engine/lock.c \
	src/engine/lock.h \
	src/engine/paths.c \
	src/engine/paths.h \
	src/engine/poll.c \
	src/engine/progress.c \
	src/engine/reports.c \
	src/engine/reports.h \
	src/engine/spawn.c \
	src/engine/spawn.h \
	src/engine/standby.c \
	src/engine/standby.h \
	src/engine/traffic.c \
	src/engine/traffic.h \
	src/engine/turn.c \
	src/engine/watch.c
