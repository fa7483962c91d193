#include "vault/store/postgres/libpq.h"

#include <dlfcn.h>
#include <string.h>

#define LIBRARY "libpq.so.5"

struct libpq pq;

static const struct {
    const char *name;
    void *slot;
} symbols[] = {
    {"PQbackendPID", (void *)&pq.backend_pid},
    {"PQclear", (void *)&pq.clear},
    {"PQconnectdbParams", (void *)&pq.connect},
    {"PQconninfo", (void *)&pq.settings},
    {"PQconninfoFree", (void *)&pq.free_settings},
    {"PQconsumeInput", (void *)&pq.consume_input},
    {"PQerrorMessage", (void *)&pq.error_message},
    {"PQfinish", (void *)&pq.finish},
    {"PQflush", (void *)&pq.flush},
    {"PQfreemem", (void *)&pq.free},
    {"PQgetResult", (void *)&pq.get_result},
    {"PQgetvalue", (void *)&pq.get_value},
    {"PQhost", (void *)&pq.host},
    {"PQisBusy", (void *)&pq.is_busy},
    {"PQnotifies", (void *)&pq.notifies},
    {"PQntuples", (void *)&pq.row_count},
    {"PQresultErrorField", (void *)&pq.error_field},
    {"PQresultStatus", (void *)&pq.result_status},
    {"PQsendQuery", (void *)&pq.send_query},
    {"PQsetNoticeProcessor", (void *)&pq.set_notice_processor},
    {"PQsetnonblocking", (void *)&pq.set_nonblocking},
    {"PQsocket", (void *)&pq.socket},
    {"PQstatus", (void *)&pq.status},
};

bool libpq_load(struct error *error)
{
    static bool is_loaded;
    if (is_loaded)
        return true;
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (library == NULL)
        return FAIL(error,
                    "the policy's store needs PostgreSQL's client library: install libpq5 (%s)",
                    dlerror());
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (function == NULL)
            return FAIL(error, LIBRARY " lacks %s: install a newer libpq5", symbols[i].name);
        memcpy(symbols[i].slot, (const void *)&function, sizeof function);
    }
    is_loaded = true;
    return true;
}
