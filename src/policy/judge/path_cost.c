#include "policy/judge/path_cost.h"

#include "http/path.h"

#define MOST_STEPS (UINT64_C(1) << 24)
/* Starting a match takes about as long as this many bytes of path. */
#define START_STEPS 64

/* The steps for each byte of a path. See struct path_cost. */
static uint64_t steps_of(const struct scope *scope)
{
    const struct path_cost *cost = &scope->profile->path_cost;
    uint64_t choices = 1;
    uint64_t longest = 0;
    for (size_t i = 0; i < scope->param_count; i++) {
        uint64_t count = 0;
        for (struct slice values = slice_of(scope->params[i].value); values.len > 0; count++) {
            size_t length = slice_cut(&values, ' ').len;
            longest = length > longest ? length : longest;
        }
        choices *= count > 0 ? count : 1;
    }
    return cost->fixed + choices * (cost->for_each_choice + cost->searched_params * longest);
}

bool path_costs_too_much(const struct scope *scope, struct slice path)
{
    if (scope->profile->tenant == NULL)
        return false;
    uint64_t steps = steps_of(scope) * (path.len + START_STEPS);
    if (steps * PATH_MOST_READINGS <= MOST_STEPS)
        return false;
    struct readings readings;
    uint64_t count = readings_find(&readings, path) ? readings.count : PATH_MOST_READINGS;
    readings_free(&readings);
    return steps * count > MOST_STEPS;
}
