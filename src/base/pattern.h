/* One of the operator's regular expressions, as the policy gives it and the scanner takes it. */
#pragma once

struct named_pattern {
    const char *name, *expression;
};
