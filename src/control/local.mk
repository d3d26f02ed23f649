DEVICE_FILES += \
	src/control/alarm.c \
	src/control/alarm.h \
	src/control/by_hand.c \
	src/control/by_hand.h \
	src/control/datagrams.c \
	src/control/datagrams.h \
	src/control/fork.c \
	src/control/fork.h \
	src/control/gids.c \
	src/control/gids.h \
	src/control/itself.c \
	src/control/itself.h \
	src/control/link.c \
	src/control/link.h \
	src/control/peer_user.c \
	src/control/peer_user.h \
	src/control/personality.c \
	src/control/personality.h \
	src/control/qp_number.c \
	src/control/qp_number.h \
	src/control/request.c \
	src/control/request.h \
	src/control/route.c \
	src/control/route.h \
	src/control/verbose.c \
	src/control/verbose.h
