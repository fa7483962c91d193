/* A profile's `sandbox` section: what `vaultproxy run` gives its command. */
#pragma once

#include "policy/yaml/schema.h"

struct text_list {
    const char *const *items;
    size_t count;
};

/* Zero stands for no limit. */
struct sandbox_limits {
    int64_t timeout, cpu;
    uint64_t memory, processes, tmp, out;
};

enum keep_home {
    KEEP_HOME_NO,
    KEEP_HOME_SHARED, /* by all projects */
    KEEP_HOME_PROJECT,
};

struct sandbox_settings {
    struct text_list ro, rw, hide; /* each is absolute, or starts with ~/ */
    struct text_list pass_env;
    enum keep_home keep_home;
    struct sandbox_limits limits;
};

extern const struct schema sandbox_schema;
