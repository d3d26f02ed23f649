DEVICE_FILES += \
	src/verbs/address_handle.c \
	src/verbs/buffer.c \
	src/verbs/buffer.h \
	src/verbs/builder.c \
	src/verbs/builder.h \
	src/verbs/cq.c \
	src/verbs/cq.h \
	src/verbs/cq_extended.c \
	src/verbs/device.c \
	src/verbs/device.h \
	src/verbs/domain.c \
	src/verbs/domain.h \
	src/verbs/memory.c \
	src/verbs/memory.h \
	src/verbs/port.c \
	src/verbs/port.h \
	src/verbs/qp.c \
	src/verbs/qp.h \
	src/verbs/qp_state.c \
	src/verbs/section.h \
	src/verbs/srq.c \
	src/verbs/srq.h \
	src/verbs/unsupported.c \
	src/verbs/window.c \
	src/verbs/window.h
