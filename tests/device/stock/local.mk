# Stock programs on the device.

SCRIPT_TESTS += \
	tests/device/stock/applications.sh \
	tests/device/stock/by_hand.sh \
	tests/device/stock/hosts.sh \
	tests/device/stock/mesh.sh \
	tests/device/stock/mpi.sh \
	tests/device/stock/perftest.sh \
	tests/device/stock/preload.sh \
	tests/device/stock/pyverbs.sh \
	tests/device/stock/rdma_core.sh \
	tests/device/stock/roce.sh \
	tests/device/stock/servers.sh \
	tests/device/stock/tsan.sh \
	tests/device/stock/ucx.sh

TEST_HELPERS += tests/device/stock/mesh
tests_device_stock_mesh_LDADD = $(RDMACM_LIBS)

EXTRA_DIST += tests/device/stock/pyverbs.expected tests/device/stock/pyverbs_runner.py
EXTRA_DIST += tests/device/stock/threads.c
EXTRA_DIST += tests/device/stock/ranks.c
