#include "policy/judge/path_cost.h"

#include "http/path.h"

#define MOST_STEPS (UINT64_C(1) << 24)
/* Starting a match takes about as long as this many bytes of path. */
#define START_STEPS 64
/* Each choice is looked up among all values, and a step passes about this many bytes of them. */
#define VALUE_BYTES_PER_STEP 8
/* A push may have a thousand refs of this length. */
#define LONGEST_REF 1024
#define MOST_REF_STEPS (UINT64_C(1) << 19)

/* The steps for a path of LENGTH bytes. See struct path_cost. */
static uint64_t steps_of(const struct scope *scope, const struct path_cost *cost, size_t length)
{
    uint64_t choices = 1;
    uint64_t longest = 0;
    uint64_t value_bytes = 0;
    for (size_t i = 0; i < scope->param_count; i++) {
        uint64_t count = 0;
        for (struct slice values = slice_of(scope->params[i].value); values.len > 0; count++) {
            size_t size = slice_cut(&values, ' ').len;
            longest = size > longest ? size : longest;
            value_bytes += size;
        }
        choices *= count > 0 ? count : 1;
    }
    uint64_t for_each_byte =
        cost->fixed + choices * (cost->for_each_choice + cost->searched_params * longest);
    return for_each_byte * (length + START_STEPS) +
           choices * cost->for_each_choice * value_bytes / VALUE_BYTES_PER_STEP;
}

bool refs_cost_too_much(const struct scope *scope)
{
    return steps_of(scope, &scope->profile->ref_cost, LONGEST_REF) > MOST_REF_STEPS;
}

bool path_costs_too_much(const struct scope *scope, struct slice path)
{
    if (scope->profile->tenant == NULL)
        return false;
    uint64_t steps = steps_of(scope, &scope->profile->path_cost, path.len);
    if (steps * PATH_MOST_READINGS <= MOST_STEPS)
        return false;
    struct readings readings;
    uint64_t count = readings_find(&readings, path) ? readings.count : PATH_MOST_READINGS;
    readings_free(&readings);
    return steps * count > MOST_STEPS;
}
