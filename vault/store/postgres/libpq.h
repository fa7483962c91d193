/*
 * Loads libpq when a store first asks for it, so that a keeper on SQLite never maps this library or
 * those that it brings.
 */
#pragma once

#include "base/diag.h"

#include <libpq-fe.h>

struct libpq {
    __typeof__(PQbackendPID) *backend_pid;
    __typeof__(PQclear) *clear;
    __typeof__(PQconnectdbParams) *connect;
    __typeof__(PQconninfo) *settings;
    __typeof__(PQconninfoFree) *free_settings;
    __typeof__(PQconsumeInput) *consume_input;
    __typeof__(PQerrorMessage) *error_message;
    __typeof__(PQfinish) *finish;
    __typeof__(PQflush) *flush;
    __typeof__(PQfreemem) *free;
    __typeof__(PQgetResult) *get_result;
    __typeof__(PQgetvalue) *get_value;
    __typeof__(PQhost) *host;
    __typeof__(PQisBusy) *is_busy;
    __typeof__(PQnotifies) *notifies;
    __typeof__(PQntuples) *row_count;
    __typeof__(PQresultErrorField) *error_field;
    __typeof__(PQresultStatus) *result_status;
    __typeof__(PQsendQuery) *send_query;
    __typeof__(PQsetNoticeProcessor) *set_notice_processor;
    __typeof__(PQsetnonblocking) *set_nonblocking;
    __typeof__(PQsocket) *socket;
    __typeof__(PQstatus) *status;
};

/* This is filled in once libpq_load has succeeded. */
extern struct libpq pq;

MUST_USE bool libpq_load(struct error *error);
