DEVICE_FILES += \
	src/tap/failures.c \
	src/tap/failures.h \
	src/tap/keys.c \
	src/tap/keys.h \
	src/tap/say.c \
	src/tap/say.h \
	src/tap/tap.c \
	src/tap/tap.h \
	src/tap/words.c \
	src/tap/words.h
