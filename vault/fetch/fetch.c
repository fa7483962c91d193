#include "vault/fetch/fetch.h"

#include "base/encode.h"
#include "http/message.h"
#include "src/base/json.h"
#include "vault/fetch/dial.h"
#include "vault/fetch/url.h"

#include <curl/curl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>

#define TRANSFER_TAG 0x66746368
#define LARGEST_HEAD ((size_t)64 << 10)
#define PROXY_AUTHENTICATION_REQUIRED 407

/* A libcurl that ignored one of our options would not be safe to use. */
#define SET(transfer, option, value)                                                               \
    ENSURE(curl_easy_setopt((transfer)->curl, (option), (value)) == CURLE_OK)

struct transfer {
    uint32_t tag;
    CURL *curl;
    struct curl_slist *fields, *resolved;
    struct dial dial;
    const struct fetch_request *request;
    struct fetch_reply *reply;
    bool hung_up;
};

static curl_socket_t on_open_socket(void *argument, curlsocktype purpose,
                                    struct curl_sockaddr *target)
{
    const struct transfer *transfer = tag_check(argument, TRANSFER_TAG);
    struct address address = address_from_socket(&target->addr);
    if (purpose != CURLSOCKTYPE_IPCXN || !dial_permits(&transfer->dial, &address))
        return CURL_SOCKET_BAD;
    return socket(target->family, target->socktype | SOCK_CLOEXEC, target->protocol);
}

#if CURL_AT_LEAST_VERSION(7, 80, 0)
/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature */
static int on_connected(void *argument, char *peer, char *own, int peer_port, int own_port)
{
    (void)peer;
    (void)own;
    (void)peer_port;
    (void)own_port;
    struct transfer *transfer = tag_check(argument, TRANSFER_TAG);
    transfer->reply->was_sent = true;
    return CURL_PREREQFUNC_OK;
}

static CURLcode send_request(struct transfer *transfer)
{
    SET(transfer, CURLOPT_PREREQFUNCTION, on_connected);
    SET(transfer, CURLOPT_PREREQDATA, transfer);
    return curl_easy_perform(transfer->curl);
}
#else
/* These versions note this time only once they have begun to send; later ones always do. */
static CURLcode send_request(struct transfer *transfer)
{
    CURLcode code = curl_easy_perform(transfer->curl);
    curl_off_t began = 0;
    (void)curl_easy_getinfo(transfer->curl, CURLINFO_PRETRANSFER_TIME_T, &began);
    transfer->reply->was_sent = began > 0;
    return code;
}
#endif

static size_t on_head_line(char *bytes, size_t size, size_t count, void *argument)
{
    struct transfer *transfer = tag_check(argument, TRANSFER_TAG);
    struct slice line = slice_make(bytes, size * count);
    struct buf *head = &transfer->reply->head;
    long status = 0;
    /* What came before a status line belongs to an interim reply. */
    if (slice_starts(line, "HTTP/"))
        buf_truncate(head, 0);
    buf_add(head, line);
    transfer->hung_up =
        transfer->request->head_only && (slice_is(line, "\r\n") || slice_is(line, "\n")) &&
        curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status) == CURLE_OK &&
        status >= 200;
    return head->failed || transfer->hung_up ? 0 : line.len;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *argument)
{
    struct transfer *transfer = tag_check(argument, TRANSFER_TAG);
    buf_add(&transfer->reply->body, slice_make(bytes, size * count));
    return transfer->reply->body.failed ? 0 : size * count;
}

static void list_add(struct curl_slist **list, const char *text)
{
    *list = curl_slist_append(*list, text);
    ENSURE(*list != NULL);
}

/* libcurl gets the checked addresses as its answer, so that it never looks the name up again. */
static void pin_addresses(struct transfer *transfer)
{
    const struct dial *dial = &transfer->dial;
    if (dial->peer.host.is_address && strchr(dial->peer.host.name, ':') != NULL)
        return; /* It has no syntax for this, and needs no lookup. */
    struct buf entry = {0};
    buf_printf(&entry, "%s:%u", dial->peer.host.name, dial->peer.port);
    for (size_t i = 0; i < dial->addresses.count; i++) {
        char text[ADDRESS_TEXT_SIZE];
        bool is_v6 = dial->addresses.items[i].family == AF_INET6;
        address_format(&dial->addresses.items[i], text);
        buf_printf(&entry, is_v6 ? "%c[%s]" : "%c%s", i == 0 ? ':' : ',', text);
    }
    list_add(&transfer->resolved, buf_text(&entry));
    SET(transfer, CURLOPT_RESOLVE, transfer->resolved);
    buf_free(&entry);
}

/*
 * libcurl percent-decodes the user and password, whichever option sets them. Only this option
 * documents that.
 */
static void set_parent_login(struct transfer *transfer, const json_t *parent)
{
    struct buf login = {.secret = true};
    percent_encode(&login, slice_of(json_text(parent, "user")));
    buf_add_byte(&login, ':');
    percent_encode(&login, slice_of(json_text(parent, "password")));
    SET(transfer, CURLOPT_PROXYUSERPWD, buf_text(&login));
    buf_free(&login);
}

/* Setting both options, even to "", keeps libcurl from reading the proxy variables. */
static void set_parent(struct transfer *transfer)
{
    const struct dial *dial = &transfer->dial;
    char text[ENDPOINT_TEXT_SIZE] = "";
    if (dial->parent != NULL)
        endpoint_format(&dial->peer, text);
    SET(transfer, CURLOPT_PROXY, text);
    SET(transfer, CURLOPT_NOPROXY, "");
    SET(transfer, CURLOPT_PROXYPORT, (long)dial->peer.port);
    SET(transfer, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    if (json_text(dial->parent, "user") != NULL)
        set_parent_login(transfer, dial->parent);
}

#if CURL_AT_LEAST_VERSION(7, 77, 0)
static void set_roots(struct transfer *transfer, struct slice pem)
{
    struct curl_blob roots = {(void *)(uintptr_t)pem.ptr, pem.len, CURL_BLOB_NOCOPY}; /* NOLINT */
    SET(transfer, CURLOPT_CAINFO_BLOB, &roots);
    SET(transfer, CURLOPT_PROXY_CAINFO_BLOB, &roots);
}
#else
/* A new store, since libcurl may have put the system's roots into the one that it made. */
static CURLcode on_tls_context(CURL *curl, void *context, void *pem)
{
    (void)curl;
    X509_STORE *store = X509_STORE_new();
    BIO *text = BIO_new_mem_buf(pem, -1);
    ENSURE(store != NULL && text != NULL);
    for (X509 *root; (root = PEM_read_bio_X509(text, NULL, NULL, "")) != NULL; X509_free(root))
        ENSURE(X509_STORE_add_cert(store, root) == 1);
    ERR_clear_error();
    BIO_free(text);
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN); /* as libcurl does */
    SSL_CTX_set_cert_store(context, store);
    return CURLE_OK;
}

/* These versions take roots only from a file, which the confined helper cannot make. */
static void set_roots(struct transfer *transfer, struct slice pem)
{
    SET(transfer, CURLOPT_SSL_CTX_FUNCTION, on_tls_context);
    SET(transfer, CURLOPT_SSL_CTX_DATA, pem.len > 0 ? pem.ptr : "");
}
#endif

static void set_trust(struct transfer *transfer, const json_t *route)
{
    set_roots(transfer, slice_of(json_text(route, "trust")));
    SET(transfer, CURLOPT_CAINFO, NULL);
    SET(transfer, CURLOPT_CAPATH, NULL);
    SET(transfer, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    SET(transfer, CURLOPT_PROXY_CAINFO, NULL);
    SET(transfer, CURLOPT_PROXY_CAPATH, NULL);
    SET(transfer, CURLOPT_PROXY_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
}

/* The URL is written afresh, so that libcurl cannot read another host out of it than we did. */
static void set_request(struct transfer *transfer, const struct url *url)
{
    const struct fetch_request *request = transfer->request;
    char *text = url_format(url);
    SET(transfer, CURLOPT_URL, text);
    free(text);
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    SET(transfer, CURLOPT_PROTOCOLS_STR, scheme_name(url->endpoint.plain));
#else
    SET(transfer, CURLOPT_PROTOCOLS,
        (long)(url->endpoint.plain ? CURLPROTO_HTTP : CURLPROTO_HTTPS));
#endif
    SET(transfer, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    SET(transfer, CURLOPT_USERAGENT, "vaultproxy");
    SET(transfer, CURLOPT_CUSTOMREQUEST, request->method);
    list_add(&transfer->fields, "Expect:");
    for (size_t i = 0; request->fields != NULL && request->fields[i] != NULL; i++)
        list_add(&transfer->fields, request->fields[i]);
    if (request->content_type != NULL) {
        text = must_format("Content-Type: %s", request->content_type);
        list_add(&transfer->fields, text);
        free(text);
        SET(transfer, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.len);
        SET(transfer, CURLOPT_POSTFIELDS, request->body.len > 0 ? request->body.ptr : "");
    }
    SET(transfer, CURLOPT_HTTPHEADER, transfer->fields);
}

static void set_callbacks(struct transfer *transfer)
{
    SET(transfer, CURLOPT_OPENSOCKETFUNCTION, on_open_socket);
    SET(transfer, CURLOPT_OPENSOCKETDATA, transfer);
    SET(transfer, CURLOPT_HEADERFUNCTION, on_head_line);
    SET(transfer, CURLOPT_HEADERDATA, transfer);
    SET(transfer, CURLOPT_WRITEFUNCTION, on_body);
    SET(transfer, CURLOPT_WRITEDATA, transfer);
}

/* libcurl's detailed messages quote the server, so only its fixed ones are used. */
static bool judge_outcome(const struct transfer *transfer, CURLcode code, struct error *error)
{
    struct fetch_reply *reply = transfer->reply;
    bool has_parent = transfer->dial.parent != NULL;
    long status = 0;
    long tunnel = 0;
    (void)curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    (void)curl_easy_getinfo(transfer->curl, CURLINFO_HTTP_CONNECTCODE, &tunnel);
    reply->status = (int)status;
    if (has_parent &&
        (tunnel == PROXY_AUTHENTICATION_REQUIRED || status == PROXY_AUTHENTICATION_REQUIRED))
        return FAIL(error, "the parent proxy wants another password: check upstream.proxy");
    if (tunnel >= 300)
        return FAIL(error, "the parent proxy refused the tunnel with status %ld", tunnel);
    if (code == CURLE_OK || transfer->hung_up)
        return true;
    if (reply->body.failed || reply->head.failed)
        return FAIL(error,
                    "the reply is too large: the limits are %zu KiB of head and %zu KiB of body",
                    LARGEST_HEAD >> 10, FETCH_LARGEST_REPLY >> 10);
    if (code == CURLE_OPERATION_TIMEDOUT)
        return FAIL(error, "no whole reply came in time");
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return FAIL(error, "the certificate is not valid for this name, or not from a trusted CA; "
                           "a private CA goes into upstream.ca_file");
    if (code == CURLE_COULDNT_CONNECT)
        return FAIL(error, "cannot connect%s", has_parent ? " to the parent proxy" : "");
    return FAIL(error, "%s", curl_easy_strerror(code));
}

static bool perform(struct transfer *transfer, const json_t *route, const struct url *url,
                    int64_t deadline, struct error *error)
{
    /* libcurl reads this when it starts, and would write the session's keys there. */
    (void)unsetenv("SSLKEYLOGFILE");
    transfer->curl = curl_easy_init();
    if (transfer->curl == NULL)
        return FAIL(error, "libcurl does not start");
    int64_t left = deadline - clock_steady();
    SET(transfer, CURLOPT_TIMEOUT_MS, (long)(left > 0 ? left : 1));
    pin_addresses(transfer);
    set_parent(transfer);
    set_trust(transfer, route);
    set_request(transfer, url);
    set_callbacks(transfer);
    bool ok = judge_outcome(transfer, send_request(transfer), error);
    curl_easy_cleanup(transfer->curl);
    curl_slist_free_all(transfer->fields);
    curl_slist_free_all(transfer->resolved);
    return ok;
}

static bool check_fields(const char *const *fields, struct error *error)
{
    for (size_t i = 0; fields != NULL && fields[i] != NULL; i++) {
        if (!http_is_field_value(slice_of(fields[i])))
            return FAIL(error, "a header field holds a control character");
    }
    return true;
}

bool fetch(const json_t *route, const struct fetch_request *request, struct fetch_reply *reply,
           struct error *error)
{
    *reply = (struct fetch_reply){.head = {.limit = LARGEST_HEAD},
                                  .body = {.limit = FETCH_LARGEST_REPLY, .secret = true}};
    struct transfer transfer = {.tag = TRANSFER_TAG, .request = request, .reply = reply};
    int64_t deadline = clock_steady() + (request->timeout > 0 ? request->timeout : FETCH_TIMEOUT);
    struct url url;
    if (!url_parse(slice_of(request->url), &url, error))
        return false;
    if (check_fields(request->fields, error) && dial_plan(route, deadline, &transfer.dial, error) &&
        (endpoint_equal(&url.endpoint, &transfer.dial.origin) ||
         FAIL(error, "the route is for another origin")) &&
        perform(&transfer, route, &url, deadline, error))
        return true;
    char origin[ENDPOINT_TEXT_SIZE];
    endpoint_format(&url.endpoint, origin);
    error_prefix(error, "%s", origin);
    return false;
}

void fetch_reply_free(struct fetch_reply *reply)
{
    buf_free(&reply->head);
    buf_free(&reply->body);
}

void fetch_field(const struct fetch_reply *reply, const char *name, struct buf *out)
{
    bool wanted = false;
    const char *separator = "";
    for (struct slice rest = buf_slice(&reply->head); rest.len > 0;) {
        struct slice line = slice_cut(&rest, '\n');
        bool is_folded = slice_starts(line, " ") || slice_starts(line, "\t");
        if (!is_folded)
            wanted = slice_is_nocase(slice_cut(&line, ':'), name);
        if (!wanted)
            continue;
        buf_add_text(out, is_folded ? " " : separator);
        buf_add(out, slice_trim(slice_cut(&line, '\r')));
        separator = ", ";
    }
}
