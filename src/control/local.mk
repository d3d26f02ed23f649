DEVICE_FILES += \
	src/control/by_hand.c \
	src/control/by_hand.h \
	src/control/fork.c \
	src/control/fork.h \
	src/control/gids.c \
	src/control/gids.h \
	src/control/link.c \
	src/control/link.h \
	src/control/personality.c \
	src/control/personality.h \
	src/control/qp_number.c \
	src/control/qp_number.h \
	src/control/verbose.c \
	src/control/verbose.h
