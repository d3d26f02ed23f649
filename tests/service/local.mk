# The daemon as a service.
CHECK_TESTS += tests/service/manager.test

tests_service_manager_test_SOURCES = tests/service/manager.c
