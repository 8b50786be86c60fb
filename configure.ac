AC_PREREQ([2.69])
AC_INIT([fcgilimit], [1.1.0])
AC_CONFIG_SRCDIR([src/cli/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_MSG_CHECKING([whether $CC is GCC 16, clang 22 or later])
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[#if __GNUC__ < 16 && __clang_major__ < 22
                                    #error
                                    #endif]])], [AC_MSG_RESULT([yes])],
  [AC_MSG_RESULT([no])
   AC_MSG_ERROR([fcgilimit is written in C23, and needs GCC 16 or clang 22. Name one with CC=])])
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_AWK
AC_PROG_SED
AC_SYS_LARGEFILE
PKG_PROG_PKG_CONFIG

PKG_CHECK_MODULES([CORE], [sqlite3 >= 3.38 inih libsodium])
PKG_CHECK_MODULES([FCGI], [fcgi])
PKG_CHECK_MODULES([ZLIB], [zlib])
AC_CHECK_FUNC([posix_spawn_file_actions_addclosefrom_np], [],
  [AC_MSG_ERROR([fcgilimit needs Linux with glibc 2.34 or later])])
dnl Some 32-bit machines have their 64-bit atomics in a library.
AC_LINK_IFELSE([AC_LANG_PROGRAM([_Atomic long long n;], [return (int)++n;])], [],
  [LIBS="-latomic $LIBS"])

dnl FCGILIMIT_OPTIONAL(PREFIX, MODULE, PURPOSE, [VERSION]): used if found, unless --without-MODULE.
AC_DEFUN([FCGILIMIT_OPTIONAL], [
  AC_ARG_WITH([$2], [AS_HELP_STRING([--without-$2], [do not build $3])])
  have_$2=no
  AS_IF([test "$with_$2" != no], [PKG_CHECK_MODULES([$1], [$2 $4], [have_$2=yes],
    [AS_IF([test "$with_$2" = yes], [AC_MSG_ERROR([$2 was asked for, and is missing])])])])
  AM_CONDITIONAL([HAVE_$1], [test "$have_$2" = yes])
])
FCGILIMIT_OPTIONAL([HIREDIS], [hiredis], [the Redis store])
FCGILIMIT_OPTIONAL([CURL], [libcurl], [fcgilimit-fetch], [>= 7.84])
FCGILIMIT_OPTIONAL([CMOCKA], [cmocka], [the unit tests])
AS_IF([test "$have_hiredis" = yes], [AC_DEFINE([HAVE_HIREDIS], [1])], [AC_DEFINE([HAVE_HIREDIS], [0])])
AC_CHECK_PROGS([PYTEST], [pytest-3 pytest])

dnl FCGILIMIT_FLAGS(VARIABLE, FLAGS): appends each flag that builds a program with no warning.
AC_DEFUN([FCGILIMIT_FLAGS], [
  for flag in $2; do
    saved_CFLAGS=$CFLAGS
    CFLAGS="$CFLAGS -Werror $flag"
    AC_LINK_IFELSE([AC_LANG_SOURCE([[#include <stdio.h>
                                     int main(void) { return 0; }]])], [$1="$$1 $flag"])
    CFLAGS=$saved_CFLAGS
  done
  AC_SUBST([$1])
])
FCGILIMIT_FLAGS([WARNINGS], [-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wformat=2 \
  -Wstrict-prototypes -Wmissing-prototypes -Wcast-qual -Wwrite-strings -Wvla -Wundef \
  -Wno-missing-field-initializers])
AC_ARG_ENABLE([hardening],
  [AS_HELP_STRING([--disable-hardening], [leave hardening flags to the caller])])
AS_IF([test "$enable_hardening" != no], [
  FCGILIMIT_FLAGS([HARDENING_CFLAGS], [-D_FORTIFY_SOURCE=3 -fPIE -fstack-protector-strong \
    -fstack-clash-protection -fcf-protection -fzero-init-padding-bits=all])
  HARDENING_LDFLAGS="-pie -Wl,-z,relro -Wl,-z,now"])
AC_SUBST([HARDENING_LDFLAGS])
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AC_MSG_RESULT([
  fcgilimit $VERSION

  prefix            $prefix
  Redis store       $have_hiredis
  fcgilimit-fetch   $have_libcurl
  unit tests        $have_cmocka
  end-to-end tests  ${PYTEST:-no}
])
