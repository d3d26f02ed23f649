DEVICE_FILES += \
	src/events/async.c \
	src/events/async.h \
	src/events/bell.c \
	src/events/bell.h
