AC_PREREQ([2.69])
AC_INIT([iwcm], [0.1.0])
AC_CONFIG_SRCDIR([include/iwcm/iwcm.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_PROG_AWK
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

dnl IWCM_NEED(VARIABLE, MODULE, DEBIAN-PACKAGE)
AC_DEFUN([IWCM_NEED], [PKG_CHECK_MODULES([$1], [$2], [],
	[AC_MSG_ERROR([$2 is missing; on Debian, install $3])])])

dnl IWCM_OPTIONAL(VARIABLE, OPTION, MODULE, DEBIAN-PACKAGE, WHAT-IT-GIVES)
dnl Used if it is there. Defines HAVE_VARIABLE, for C and for make.
AC_DEFUN([IWCM_OPTIONAL], [
	AC_ARG_WITH([$2], [AS_HELP_STRING([--without-$2], [build without $5])])
	have_$2=no
	AS_IF([test "$with_$2" != no], [PKG_CHECK_MODULES([$1], [$3], [have_$2=yes], [:])])
	AS_CASE([$have_$2,$with_$2],
		[yes,*], [AC_DEFINE([HAVE_$1], [1], [Define for $5.])],
		[no,yes], [AC_MSG_ERROR([$3 is missing; on Debian, install $4])],
		[no,], [AC_MSG_WARN([building without $5; on Debian, install $4])])
	AM_CONDITIONAL([HAVE_$1], [test "$have_$2" = yes])])

dnl glibc has both from 2.34 on. musl has neither.
AC_CHECK_FUNCS([closefrom pthread_attr_setsigmask_np], [],
	[AC_MSG_ERROR([this C library lacks $ac_func; iwcm needs glibc 2.34 or later])])

IWCM_NEED([EVENT], [libevent_core >= 2.1], [libevent-dev])
IWCM_NEED([INIH], [inih], [libinih-dev])
IWCM_NEED([ISAL], [libisal], [libisal-dev])
IWCM_NEED([JANSSON], [jansson >= 2.13], [libjansson-dev])
IWCM_NEED([VERBS], [libibverbs], [libibverbs-dev])
dnl Without this setting, uthash exits when memory runs out.
AC_CHECK_DECL([HASH_NONFATAL_OOM], [],
	[AC_MSG_ERROR([uthash 2.1 or later is missing; on Debian, install uthash-dev])], [#include <uthash.h>])
IWCM_OPTIONAL([SYSTEMD], [systemd], [libsystemd], [libsystemd-dev], [socket activation and notification])
IWCM_OPTIONAL([OPENSSL], [openssl], [openssl >= 3.0], [libssl-dev], [TLS])

PKG_CHECK_MODULES([CHECK], [check >= 0.15], [have_tests=yes], [have_tests=no])
PKG_CHECK_MODULES([RDMACM], [librdmacm libibverbs], [], [have_tests=no])
AM_CONDITIONAL([HAVE_TESTS], [test "$have_tests" = yes])

AC_ARG_ENABLE([strict],
	[AS_HELP_STRING([--enable-strict], [add -Wconversion and -Werror for the source (not the tests)])])
AS_IF([test "$enable_strict" = yes], [STRICT_CFLAGS="-Wconversion -Werror"])
AC_SUBST([STRICT_CFLAGS])

dnl A message crosses the device's layers, and inlining across them takes a fifth off its latency.
AC_MSG_CHECKING([whether $CC can optimise the device at link time])
LTO_CFLAGS="-flto=auto -fno-semantic-interposition -finline-limit=800 --param=inline-unit-growth=300"
LTO_CFLAGS="$LTO_CFLAGS --param=large-function-growth=1000 --param=large-stack-frame-growth=10000"
saved_CFLAGS=$CFLAGS
CFLAGS="$CFLAGS -Werror $LTO_CFLAGS"
AC_LINK_IFELSE([AC_LANG_SOURCE([int main(void) { return 0; }])], [AC_MSG_RESULT([yes])],
	[AC_MSG_RESULT([no]); LTO_CFLAGS=])
CFLAGS=$saved_CFLAGS
AC_SUBST([LTO_CFLAGS])

AC_CONFIG_FILES([Makefile iwcm.pc:src/libiwcm/iwcm.pc.in iwcm-mpa.pc:mpa/iwcm-mpa.pc.in])
AC_OUTPUT
