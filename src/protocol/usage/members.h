/* What the members of each provider's requests and replies mean for a count of tokens. */
#pragma once

#include "policy/rules/rule.h"

enum usage_member {
    /* The numbers that a reply states. */
    USAGE_INPUT,
    USAGE_TOOL_INPUT, /* beside the input */
    USAGE_OUTPUT,
    USAGE_THOUGHTS, /* beside the output */
    USAGE_TOTAL,
    USAGE_CACHED_INSIDE, /* the input includes these two */
    USAGE_WRITTEN_INSIDE,
    USAGE_CACHED_BESIDE,
    USAGE_WRITTEN_BESIDE,
    USAGE_NUMBERS,

    USAGE_OF_STEP = USAGE_NUMBERS, /* a count for one step of the call, such as a compaction */
    USAGE_MODEL,
    USAGE_TYPE,
    USAGE_ID,
    USAGE_ERROR,
    USAGE_TEXT, /* the model wrote it */

    /* These are only in a request. */
    USAGE_LIMIT,
    USAGE_CHOICES,
    USAGE_STREAM,
    USAGE_BACKGROUND,
    USAGE_PROMPT,       /* one of several, each of which is answered */
    USAGE_STORED_INPUT, /* it names input that the provider keeps */
    USAGE_IMAGE,        /* its URL */
    USAGE_MEDIA,        /* other input that may have more tokens than bytes */
    USAGE_TOOL,         /* its type, or that of the place where it runs */
    USAGE_OTHER,
};

/* PATH is as in struct json_value. */
enum usage_member usage_member_of_reply(enum usage_format format, struct slice path);
enum usage_member usage_member_of_request(enum usage_format format, struct slice path);

/* These take a URL's path. A free route only counts a prompt's tokens. */
bool usage_path_is_free(struct slice path);
bool usage_path_embeds(struct slice path);
/* The path of the member that is sure to limit all of a call's output at this route, or "". */
const char *usage_binding_limit(enum usage_format format, struct slice path);
struct slice usage_model_in_path(struct slice path);
