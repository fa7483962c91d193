/* Finding the pods in Kubernetes objects, and adding the objects that the proxy needs. */
#pragma once

#include "cli/inject/pod.h"

/* Changes DOCUMENTS, and returns a list of what to write; or NULL. */
struct item *objects_inject(const struct injection *injection, const struct item *documents,
                            struct error *error);
