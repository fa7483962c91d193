# One non-recursive build. Each directory lists its own files in its local.am.

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/src -I$(top_srcdir) $(DEPS_CFLAGS) $(CURL_CFLAGS) \
	$(LLHTTP_CFLAGS)
AM_CFLAGS = -std=c11 -pthread $(WARNING_CFLAGS) $(HARDENING_CFLAGS)
AM_LDFLAGS = $(HARDENING_LDFLAGS)
ARFLAGS = cr

# Programs and tests link this archive, and take only the objects that they use.
noinst_LIBRARIES = libvaultproxy.a
libvaultproxy_a_SOURCES =
LDADD = libvaultproxy.a $(LLHTTP_ARCHIVE) $(LLHTTP_LIBS) $(DEPS_LIBS)

bin_PROGRAMS =
pkglibexec_PROGRAMS =
EXTRA_PROGRAMS =
EXTRA_DIST = .clang-format
CLEANFILES =

# Unit tests are cmocka programs, linked with $(UNIT_LINK).
unit_tests =
# `make check` builds these too, and does not run them.
bench_programs =
UNIT_LINK = $(LDADD) $(TEST_DEPS_LIBS)
if HAVE_CMOCKA
check_PROGRAMS = $(unit_tests) $(bench_programs)
TESTS = $(unit_tests)
else
check-local:
	@echo 'The unit tests need cmocka: install libcmocka-dev and run configure again.' >&2; exit 1
endif

if BUILD_LLHTTP
LLHTTP_ARCHIVE = libllhttp.a
noinst_LIBRARIES += libllhttp.a
nodist_libllhttp_a_SOURCES = llhttp-llhttp.c llhttp-api.c llhttp-http.c
libllhttp_a_CFLAGS = $(HARDENING_CFLAGS)
CLEANFILES += $(nodist_libllhttp_a_SOURCES)
AM_DISTCHECK_CONFIGURE_FLAGS = --with-llhttp-source=$(LLHTTP_SOURCE)
llhttp-llhttp.c llhttp-api.c llhttp-http.c:
	$(AM_V_GEN)cp "$(LLHTTP_SOURCE)/$$(echo $@ | sed 's/^llhttp-//')" $@
endif

include ca/local.am
include conf/container/local.am
include conf/local.am
include conf/systemd/local.am
include docs/local.am
include man/local.am
include scripts/local.am
include src/audit/local.am
include src/audit/search/local.am
include src/base/local.am
include src/cli/args/local.am
include src/cli/doctor/local.am
include src/cli/draft/local.am
include src/cli/inject/local.am
include src/cli/local.am
include src/client/local.am
include src/frontends/console/local.am
include src/frontends/control/local.am
include src/frontends/monitor/local.am
include src/gateway/core/local.am
include src/gateway/exchange/local.am
include src/gateway/inspectors/local.am
include src/gateway/link/local.am
include src/gateway/local.am
include src/gateway/origin/local.am
include src/gateway/patterns/local.am
include src/gateway/session/local.am
include src/gateway/stages/local.am
include src/http/local.am
include src/httpd/local.am
include src/inspect/local.am
include src/inspect/mask/local.am
include src/inspect/scan/local.am
include src/ipc/local.am
include src/keeper/api/local.am
include src/keeper/api/routes/local.am
include src/keeper/approvals/local.am
include src/keeper/budgets/local.am
include src/keeper/ca/local.am
include src/keeper/children/local.am
include src/keeper/core/local.am
include src/keeper/credentials/local.am
include src/keeper/forensics/local.am
include src/keeper/halts/local.am
include src/keeper/listeners/local.am
include src/keeper/local.am
include src/keeper/outbound/local.am
include src/keeper/pins/local.am
include src/keeper/pods/local.am
include src/keeper/replica/local.am
include src/keeper/sessions/local.am
include src/net/local.am
include src/os/local.am
include src/policy/models/local.am
include src/policy/config/local.am
include src/policy/profiles/local.am
include src/policy/judge/local.am
include src/policy/lint/local.am
include src/policy/presets/local.am
include src/policy/rules/local.am
include src/policy/yaml/local.am
include src/programs/local.am
include src/protocol/git/local.am
include src/protocol/graphql/local.am
include src/protocol/grpc/local.am
include src/protocol/local.am
include src/protocol/mcp/local.am
include src/protocol/ssh/local.am
include src/protocol/socks/local.am
include src/protocol/postgres/local.am
include src/protocol/usage/local.am
include src/protocol/websocket/local.am
include src/sandbox/attach/local.am
include src/sandbox/git/local.am
include src/sandbox/home/local.am
include src/sandbox/host/local.am
include src/sandbox/local.am
include src/sandbox/net/local.am
include src/sandbox/ssh/local.am
include src/sandbox/terminal/local.am
include src/state/local.am
include tests/fuzz/local.am
include tests/local.am
include tests/unit/local.am
include vault/credential/local.am
include vault/fetch/local.am
include vault/helper/local.am
include vault/keys/local.am
include vault/local.am
include vault/login/local.am
include vault/oauth/local.am
include vault/store/local.am
include vault/store/postgres/local.am
include vault/vaultctl/local.am
include vault/vaultctl/vendor_login/local.am
