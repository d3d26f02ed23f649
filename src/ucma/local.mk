DEVICE_FILES += \
	src/ucma/address.c \
	src/ucma/commands.h \
	src/ucma/connection.c \
	src/ucma/id.c \
	src/ucma/id.h \
	src/ucma/imports.c \
	src/ucma/imports.h \
	src/ucma/infiniband.c \
	src/ucma/infiniband.h \
	src/ucma/link.c \
	src/ucma/link.h \
	src/ucma/qp_attr.c \
	src/ucma/reader.c \
	src/ucma/reader.h \
	src/ucma/source_port.c \
	src/ucma/source_port.h \
	src/ucma/ucma.c \
	src/ucma/ucma.h
