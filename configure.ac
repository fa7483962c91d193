AC_PREREQ([2.69])
AC_INIT([vaultproxy], [0.1.0])
AC_CONFIG_SRCDIR([src/base/slice.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Werror])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
PKG_PROG_PKG_CONFIG

PKG_CHECK_MODULES([DEPS], [openssl >= 3.0 libevent_core >= 2.1 libcares >= 1.17
                           libnghttp2 >= 1.43 libsodium >= 1.0.18 sqlite3 >= 3.34 yaml-0.1
                           jansson >= 2.13 zlib libisal >= 2.30 libbrotlidec libzstd libhs >= 5.4
                           libseccomp >= 2.5 libidn])
# Apart from the rest, so that vaultproxy itself is not linked with it.
PKG_CHECK_MODULES([CURL], [libcurl >= 7.76])
# Only its header is used here: it is loaded at run time, by a keeper whose policy names a store.
AC_ARG_WITH([libpq],
    [AS_HELP_STRING([--without-libpq], [leave out replicas on PostgreSQL @<:@default: if found@:>@])])
have_libpq=no
AS_IF([test "$with_libpq" != no], [PKG_CHECK_MODULES([LIBPQ], [libpq >= 12], [have_libpq=yes], [
    AS_IF([test "$with_libpq" = yes], [AC_MSG_ERROR([libpq was not found: install libpq-dev])])])])
AM_CONDITIONAL([HAVE_LIBPQ], [test "$have_libpq" = yes])
PKG_CHECK_MODULES([TEST_DEPS], [cmocka libbrotlienc], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])
# Distributions add each of these to older versions.
AC_CHECK_LIB([nghttp2], [nghttp2_option_set_max_continuations],
    [AC_DEFINE([HAVE_MAX_CONTINUATIONS], [1], [Whether nghttp2 limits CONTINUATION frames.])],
    [], [$DEPS_LIBS])
AC_CHECK_LIB([nghttp2], [nghttp2_option_set_stream_reset_rate_limit],
    [AC_DEFINE([HAVE_RESET_RATE_LIMIT], [1], [Whether nghttp2 limits RST_STREAM frames.])],
    [], [$DEPS_LIBS])
AC_CHECK_LIB([sqlite3], [sqlite3_serialize],
    [AC_DEFINE([HAVE_SQLITE3_SERIALIZE], [1], [Whether SQLite has it, as it does from 3.36.])],
    [], [$DEPS_LIBS])
VP_LLHTTP
VP_FLAGS

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
