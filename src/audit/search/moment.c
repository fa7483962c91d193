#include "audit/search/moment.h"

#include <time.h>

#define LAST_YEAR 9998

static bool take_digits(struct slice *rest, size_t count, int most, int *number)
{
    struct slice digits;
    uint64_t value = 0;
    bool ok = slice_take(rest, count, &digits) && slice_to_number(digits, (uint64_t)most, &value);
    *number = (int)value;
    return ok;
}

static bool take_one_of(struct slice *rest, const char *set)
{
    bool is_there = rest->len > 0 && ascii_is_among(slice_at(*rest, 0), set);
    *rest = slice_skip(*rest, is_there ? 1 : 0);
    return is_there;
}

static int64_t local_time(struct tm time)
{
    time.tm_isdst = -1;
    return (int64_t)mktime(&time) * SECOND_MS;
}

static int64_t local_day(struct tm day, int days_later)
{
    return local_time((struct tm){
        .tm_year = day.tm_year, .tm_mon = day.tm_mon, .tm_mday = day.tm_mday + days_later});
}

static bool take_date(struct slice *rest, struct tm *date)
{
    if (!take_digits(rest, 4, LAST_YEAR, &date->tm_year) || date->tm_year < 1970 ||
        !take_one_of(rest, "-") || !take_digits(rest, 2, 12, &date->tm_mon) ||
        !take_one_of(rest, "-") || !take_digits(rest, 2, 31, &date->tm_mday))
        return false;
    date->tm_year -= 1900;
    date->tm_mon--;
    /* The C library would take 30 February for a day in March. */
    struct tm normal = *date;
    (void)timegm(&normal);
    return normal.tm_mon == date->tm_mon;
}

static bool take_clock(struct slice *rest, struct tm *time, int64_t *ms)
{
    if (!take_digits(rest, 2, 23, &time->tm_hour) || !take_one_of(rest, ":") ||
        !take_digits(rest, 2, 59, &time->tm_min) ||
        (take_one_of(rest, ":") && !take_digits(rest, 2, 60, &time->tm_sec)))
        return false;
    if (!take_one_of(rest, ".,"))
        return true;
    for (int64_t worth = 100; rest->len > 0 && ascii_is_digit(slice_at(*rest, 0)); worth /= 10) {
        *ms += worth * (slice_at(*rest, 0) - '0');
        *rest = slice_skip(*rest, 1);
    }
    return true;
}

static bool read_zone(struct slice zone, int64_t *ahead)
{
    int hours = 0;
    int minutes = 0;
    int sign = slice_starts(zone, "-") ? -1 : 1;
    if (slice_is_nocase(zone, "Z") || slice_is_nocase(zone, "UTC"))
        return true;
    if (!take_one_of(&zone, "+-") || !take_digits(&zone, 2, 23, &hours))
        return false;
    if ((take_one_of(&zone, ":") || zone.len > 0) && !take_digits(&zone, 2, 59, &minutes))
        return false;
    *ahead = sign * (hours * HOUR_MS + minutes * MINUTE_MS);
    return zone.len == 0;
}

static bool read_date(struct slice text, bool is_end, int64_t *wall)
{
    struct tm time = {0};
    int64_t ms = 0;
    int64_t ahead = 0;
    if (!take_date(&text, &time))
        return false;
    if (text.len == 0) {
        *wall = local_day(time, is_end);
        return true;
    }
    if (!take_one_of(&text, "Tt ") || !take_clock(&text, &time, &ms) ||
        (text.len > 0 && !read_zone(slice_trim(text), &ahead)))
        return false;
    *wall = ms + (text.len > 0 ? ((int64_t)timegm(&time) * SECOND_MS) - ahead : local_time(time));
    return true;
}

static bool read_age(struct slice text, int64_t *age)
{
    static const struct {
        const char *name;
        int64_t ms;
    } units[] = {{"sec", SECOND_MS},    {"second", SECOND_MS}, {"min", MINUTE_MS},
                 {"minute", MINUTE_MS}, {"hour", HOUR_MS},     {"day", DAY_MS},
                 {"w", 7 * DAY_MS},     {"week", 7 * DAY_MS}};
    if (slice_ends(text, " ago"))
        text = slice_head(text, text.len - strlen(" ago"));
    if (duration_parse(text, age))
        return true;
    size_t digits = 0;
    uint64_t count = 0;
    while (digits < text.len && ascii_is_digit(slice_at(text, digits)))
        digits++;
    struct slice unit = slice_trim(slice_skip(text, digits));
    unit.len -= slice_ends(unit, "s") ? 1 : 0;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (slice_is_nocase(unit, units[i].name) &&
            slice_to_number(slice_head(text, digits), INT32_MAX, &count)) {
            *age = (int64_t)count * units[i].ms;
            return true;
        }
    }
    return false;
}

bool moment_parse(struct slice text, int64_t now, bool is_end, int64_t *wall)
{
    struct tm today;
    int64_t age = 0;
    ENSURE(localtime_r(&(time_t){now / SECOND_MS}, &today) != NULL);
    if (slice_is_nocase(text, "today"))
        *wall = local_day(today, is_end);
    else if (slice_is_nocase(text, "yesterday"))
        *wall = local_day(today, is_end - 1);
    else if (slice_is_nocase(text, "now") || read_age(text, &age))
        *wall = now - age;
    else if (!read_date(text, is_end, wall))
        return false;
    *wall = *wall > 0 ? *wall : 0;
    return true;
}
