# The verbs device, and stock programs on it.
SCRIPT_TESTS += tests/device/applications.sh tests/device/perftest.sh
