# VP_TRY_FLAG(VARIABLE, FLAG): adds FLAG to VARIABLE if a program compiles and links with it.
AC_DEFUN([VP_TRY_FLAG], [
AC_MSG_CHECKING([whether $CC accepts $2])
vp_saved_cflags=$CFLAGS
CFLAGS="$CFLAGS -Werror $2"
AC_LINK_IFELSE([AC_LANG_SOURCE([[#include <string.h>
                                 int main(void) { return (int)strlen(""); }]])],
    [AC_MSG_RESULT([yes]); $1="$$1 $2"], [AC_MSG_RESULT([no])])
CFLAGS=$vp_saved_cflags
])

# VP_FLAGS: sets WARNING_CFLAGS, HARDENING_CFLAGS and HARDENING_LDFLAGS.
AC_DEFUN([VP_FLAGS], [
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers], [build with AddressSanitizer and UBSan])])

WARNING_CFLAGS="-Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wvla -Wundef"
WARNING_CFLAGS="$WARNING_CFLAGS -Wstrict-prototypes -Wmissing-prototypes -Wimplicit-fallthrough"
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])

HARDENING_CFLAGS=
HARDENING_LDFLAGS=
AS_IF([test "$enable_sanitizers" = yes],
    [HARDENING_CFLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all"
     HARDENING_CFLAGS="$HARDENING_CFLAGS -fno-omit-frame-pointer"],
    [VP_TRY_FLAG([HARDENING_CFLAGS], [-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3])
     # Level 3 needs GCC 12.
     AS_IF([test -z "$HARDENING_CFLAGS"],
         [VP_TRY_FLAG([HARDENING_CFLAGS], [-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2])])
     # With -z now every symbol is bound at the start, so a call needs no stub.
     VP_TRY_FLAG([HARDENING_CFLAGS], [-fno-plt])])
for vp_flag in -fPIE -fstack-protector-strong -fstack-clash-protection -fcf-protection=full \
    -mbranch-protection=standard -ftrivial-auto-var-init=zero -fno-delete-null-pointer-checks; do
    VP_TRY_FLAG([HARDENING_CFLAGS], [$vp_flag])
done
for vp_flag in "-fPIE -pie" -Wl,-z,relro -Wl,-z,now -Wl,-z,noexecstack -Wl,--as-needed; do
    VP_TRY_FLAG([HARDENING_LDFLAGS], [$vp_flag])
done
# The tests start thousands of sanitized programs. Linked like this, each has one copy of the
# sanitizers' tables to search for leaks, and none of their data to relocate. -rdynamic lets a
# library that is loaded later find all the interceptors.
AS_IF([test "$enable_sanitizers" = yes],
    [VP_TRY_FLAG([HARDENING_LDFLAGS], [-static-libasan -static-libubsan -rdynamic -no-pie])])
AC_SUBST([WARNING_CFLAGS])
AC_SUBST([HARDENING_CFLAGS])
AC_SUBST([HARDENING_LDFLAGS])
])
