# iwcmctl, with a real daemon.

CHECK_TESTS += \
	tests/iwcmctl/inspect.test \
	tests/iwcmctl/private.test \
	tests/iwcmctl/probe.test \
	tests/iwcmctl/programs.test

tests_iwcmctl_inspect_test_SOURCES = tests/iwcmctl/inspect.c
tests_iwcmctl_private_test_SOURCES = tests/iwcmctl/private.c
tests_iwcmctl_probe_test_SOURCES = tests/iwcmctl/probe.c
tests_iwcmctl_programs_test_SOURCES = tests/iwcmctl/programs.c
