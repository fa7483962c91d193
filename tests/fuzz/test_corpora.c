/* Replays each target's corpus, and a seeded mutation of each input. It needs no libFuzzer. */
#include "base/encode.h"
#include "base/file.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/samples.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

static char place[512];

static void on_abort(int number)
{
    (void)number;
    (void)!write(STDERR_FILENO, place, strlen(place));
}

/* In an allocation of just its size, so that the sanitizer sees a read past its end. */
static bool run_on(const struct fuzz_target *target, struct slice input)
{
    char *copy = memcpy(must_alloc(input.len), input.ptr, input.len);
    bool accepted = target->run(slice_make(copy, input.len));
    free(copy);
    return accepted;
}

/* Puts a few bytes of INPUT in the place of a few others. */
static void mutate(struct buf *out, struct slice input)
{
    size_t at = sample_below(input.len);
    struct slice source = slice_skip(input, sample_below(input.len));
    buf_add(out, slice_head(input, at));
    buf_add(out, slice_head(source, sample_below(8)));
    buf_add(out, slice_skip(input, at + sample_below(4)));
}

static bool replay_line(const struct fuzz_target *target, const char *path, size_t number,
                        struct slice line)
{
    struct buf input = {0};
    struct buf mutant = {0};
    percent_decode(&input, line);
    text_format(place, sizeof place, "the input is %s:%zu\n", path, number);
    bool accepted = run_on(target, buf_slice(&input));
    sample_seed(line.len);
    mutate(&mutant, buf_slice(&input));
    text_format(place, sizeof place, "the input is a mutation of %s:%zu\n", path, number);
    (void)run_on(target, buf_slice(&mutant));
    buf_free(&input);
    buf_free(&mutant);
    return accepted;
}

static void replay(void **state)
{
    const struct fuzz_target *target = *state;
    char *path = must_format("%s/%s.txt", CORPUS_DIRECTORY, target->name);
    struct buf corpus = {0};
    struct error error = {""};
    size_t accepted = 0;
    bool found = file_read(path, &corpus, &error);
    struct slice rest = buf_slice(&corpus);
    for (size_t number = 1; rest.len > 0; number++) {
        struct slice line = slice_cut(&rest, '\n');
        if (line.len > 0 && !slice_starts(line, "#"))
            accepted += replay_line(target, path, number, line);
    }
    buf_free(&corpus);
    free(path);
    if (accepted == 0)
        fail_msg("%s",
                 found ? "the corpus is empty, or all of its inputs are refused" : error.text);
}

int main(void)
{
    struct CMUnitTest *tests = must_alloc(fuzz_target_count * sizeof *tests);
    for (size_t i = 0; i < fuzz_target_count; i++) {
        tests[i] = (struct CMUnitTest){.name = fuzz_targets[i].name,
                                       .test_func = replay,
                                       .initial_state = (void *)&fuzz_targets[i]};
    }
    fuzz_start();
    (void)signal(SIGABRT, on_abort);
    int failures = _cmocka_run_group_tests("corpora", tests, fuzz_target_count, NULL, NULL);
    free(tests);
    return failures;
}
