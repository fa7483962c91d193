/* W3C Trace Context. */
#pragma once

#include "http/message.h"

/* The 32 digits of the trace's id, or nothing unless HEAD has one `traceparent` that is valid. */
struct slice head_trace_id(const struct head *head);
