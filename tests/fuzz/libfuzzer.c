/* libFuzzer's entry points. The variable FUZZ_TARGET chooses the target. */
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static fuzz_function *run;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    for (size_t i = 0; i < fuzz_target_count; i++) {
        if (slice_is(slice_of(getenv("FUZZ_TARGET")), fuzz_targets[i].name))
            run = fuzz_targets[i].run;
    }
    if (run == NULL) {
        diag_log("FUZZ_TARGET must name a target: scripts/fuzz --help lists them");
        exit(2);
    }
    fuzz_start();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    (void)run(slice_make(data, size));
    return 0;
}
