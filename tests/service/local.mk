# The daemon as a service.
CHECK_TESTS += tests/service/manager.test tests/service/restart.test \
	tests/service/restart_device.test tests/service/settings.test tests/service/tls.test
SCRIPT_TESTS += tests/service/restart_stock.sh tests/service/tls_stock.sh
EXTRA_DIST += tests/service/certificates.sh

tests_service_manager_test_SOURCES = tests/service/manager.c
tests_service_restart_test_SOURCES = tests/service/restart.c
tests_service_restart_device_test_SOURCES = tests/service/restart_device.c
tests_service_restart_device_test_LDADD = $(DEVICE_LDADD)
tests_service_settings_test_SOURCES = tests/service/settings.c
tests_service_tls_test_SOURCES = tests/service/tls.c
