DEVICE_FILES += \
	src/engine/deadlines.c \
	src/engine/deadlines.h \
	src/engine/progress.c \
	src/engine/progress.h \
	src/engine/turns.c \
	src/engine/turns.h
