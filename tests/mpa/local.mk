# The MPA library, without I/O.

CHECK_TESTS += \
	tests/mpa/codecs.test \
	tests/mpa/fpdu.test \
	tests/mpa/frame.test \
	tests/mpa/recorded.test

tests_mpa_codecs_test_SOURCES = tests/mpa/codecs.c
tests_mpa_fpdu_test_SOURCES = tests/mpa/fpdu.c
tests_mpa_frame_test_SOURCES = tests/mpa/frame.c
tests_mpa_recorded_test_SOURCES = tests/mpa/recorded.c
