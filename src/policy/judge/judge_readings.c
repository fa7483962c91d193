#include "policy/judge/judge_readings.h"

#include "http/path.h"
#include "policy/judge/judge_bounds.h"

/*
 * npm asks for a scoped package as @scope%2fname, and its registries take that for one name. A
 * registry is at the root, or under a path that names npm.
 */
static bool is_npm_package(struct slice path)
{
    if (path_has_single_dot(path))
        return false;
    size_t start = size_min(slice_search(path, SLICE("/@")), slice_search(path, SLICE("/%40")));
    struct slice base = slice_head(path, start);
    bool is_about_tags = slice_ends(base, "/-/package");
    bool is_registry = base.len == 0 || is_about_tags || slice_search(base, SLICE("/npm")) < start;
    path = slice_skip(path, start);
    if (!is_registry || (base.len > 0 && !text_is_word(base, "/-._~")) ||
        (!slice_take_prefix(&path, "/@") && !slice_take_prefix(&path, "/%40")))
        return false;
    struct slice scope = slice_cut(&path, '%');
    return text_is_word(scope, "-._~") && slice_starts_nocase(path, "2f") &&
           text_is_word(slice_skip(path, 2), is_about_tags ? "/-._~" : "-._~");
}

static struct verdict ambiguous_path(const struct judging *judging, const struct rule *rival)
{
    const struct condition *decisive = NULL;
    struct verdict verdict = verdict_of(REASON_AMBIGUOUS_PATH, rival);
    verdict.needs_body =
        rival != NULL && judge_rule_applies(judging, rival, &decisive) == TRUTH_NEEDS_BODY;
    return verdict;
}

/*
 * Refuses if one reading of a path escapes CHOSEN, naming the rule that is why, if any. What
 * restricts is matched loosely, and what allows is matched strictly.
 */
static struct verdict check_reading(const struct judging *judging, const struct rule *chosen,
                                    bool asked, struct query strict)
{
    const struct profile *profile = judging->scope->profile;
    struct query loose = strict;
    loose.loosely = strict.is_reading = true;
    const struct rule *rival = ruleset_first(&judging->config->global.deny, &loose);
    if (rival == NULL && !asked)
        rival = ruleset_first(&judging->config->global.ask, &loose);
    if (rival != NULL || judge_above_ceiling(judging->config, &strict) ||
        judge_above_tenant_ceiling(judging, &strict) ||
        judge_label_out_of_bounds(judging, &strict) != NULL)
        return verdict_of(REASON_AMBIGUOUS_PATH, rival);
    bool is_listed = chosen->hosts != NULL;
    loose.before = is_listed ? chosen : NULL;
    rival = ruleset_first(&profile->rules, &loose);
    if (rival != NULL)
        return ambiguous_path(judging, rival);
    if (!is_listed || judging->settled != NULL || slice_equal(strict.path, judging->facts->path))
        return verdict_of(REASON_NONE, NULL);
    const struct rule *taker = ruleset_first(&profile->rules, &strict);
    if (taker != NULL ? !rule_subsumes(chosen, taker) : !is_npm_package(judging->facts->path))
        return ambiguous_path(judging, taker);
    loose.before = taker;
    loose.except = chosen;
    rival = ruleset_first(&profile->rules, &loose);
    return rival != NULL ? ambiguous_path(judging, rival) : verdict_of(REASON_NONE, NULL);
}

/* Where paths matter at all, one with too many readings to try counts as ambiguous. */
struct verdict judge_readings(const struct judging *judging, const struct rule *chosen, bool asked,
                              struct query query)
{
    if (!judging_minds(judging, PART_PATH))
        return verdict_of(REASON_NONE, NULL);
    struct readings readings;
    struct verdict verdict = verdict_of(
        readings_find(&readings, query.path) ? REASON_NONE : REASON_AMBIGUOUS_PATH, NULL);
    for (size_t i = 0; i < readings.count && verdict.reason == REASON_NONE; i++) {
        query.path = readings.items[i];
        verdict = check_reading(judging, chosen, asked, query);
    }
    readings_free(&readings);
    return verdict;
}
