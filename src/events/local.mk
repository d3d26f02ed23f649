DEVICE_FILES += \
	src/events/async.c \
	src/events/async.h \
	src/events/channel.c \
	src/events/channel.h \
	src/events/notifier.c \
	src/events/notifier.h
