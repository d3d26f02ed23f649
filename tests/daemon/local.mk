# The daemon: as a service, at its limits, and with clients and peers that misbehave.

CHECK_TESTS += \
	tests/daemon/blocking.test \
	tests/daemon/floods.test \
	tests/daemon/manager.test \
	tests/daemon/partners.test \
	tests/daemon/portmap.test \
	tests/daemon/refusals.test \
	tests/daemon/restart.test \
	tests/daemon/sandbox.test \
	tests/daemon/scale.test \
	tests/daemon/settings.test \
	tests/daemon/shortage.test \
	tests/daemon/tls.test

SCRIPT_TESTS += \
	tests/daemon/limits_stock.sh \
	tests/daemon/restart_stock.sh \
	tests/daemon/tls_stock.sh

tests_daemon_blocking_test_SOURCES = tests/daemon/blocking.c
tests_daemon_floods_test_SOURCES = tests/daemon/floods.c
tests_daemon_manager_test_SOURCES = tests/daemon/manager.c
tests_daemon_partners_test_SOURCES = tests/daemon/partners.c
tests_daemon_portmap_test_SOURCES = tests/daemon/portmap.c
tests_daemon_refusals_test_SOURCES = tests/daemon/refusals.c
tests_daemon_restart_test_SOURCES = tests/daemon/restart.c
tests_daemon_sandbox_test_SOURCES = tests/daemon/sandbox.c
tests_daemon_scale_test_SOURCES = tests/daemon/scale.c
tests_daemon_settings_test_SOURCES = tests/daemon/settings.c
tests_daemon_shortage_test_SOURCES = tests/daemon/shortage.c
tests_daemon_tls_test_SOURCES = tests/daemon/tls.c
