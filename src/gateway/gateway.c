#include "gateway/gateway.h"

#include "gateway/worker.h"
#include "net/tls.h"
#include "os/confine.h"

#include <ares.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MOST_WORKERS 1024
#define EXIT_USAGE 2

struct thread {
    pthread_t id;
    struct worker *worker;
};

static bool waive_seccomp;
/* No thread serves a request until every thread is confined. */
static pthread_barrier_t all_confined;

_Noreturn static void give_up(const struct error *error)
{
    diag_log("%s", error->text);
    _exit(IPC_EXIT_UNFIT);
}

static void confine_or_exit(void)
{
    /* libseccomp keeps what it learns of the kernel in unguarded globals. */
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    static bool warned;
    struct error error;
    pthread_mutex_lock(&one_at_a_time);
    if (!confine_thread(&error)) {
        if (!waive_seccomp) {
            error_format(&error, "%s. To run without it, set `confinement: {seccomp: optional}`",
                         error.text);
            give_up(&error);
        }
        if (!warned)
            diag_log("warning: %s", error.text);
        warned = true;
    }
    pthread_mutex_unlock(&one_at_a_time);
}

static void *run_thread(void *worker)
{
    confine_or_exit();
    pthread_barrier_wait(&all_confined);
    worker_run(worker);
    return NULL;
}

static void prepare_process(void)
{
    struct error error;
    if (!confine_process(&error))
        give_up(&error);
    /* Signals to the whole process group are the keeper's to act on. */
    static const int ignored[] = {SIGPIPE, SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        (void)signal(ignored[i], SIG_IGN);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
    /* Buffers come and go with each read; don't return their pages to the kernel each time. */
    (void)mallopt(M_MMAP_THRESHOLD, 4 << 20);
    (void)mallopt(M_TRIM_THRESHOLD, 8 << 20);

    tzset();
    tls_wipe_keys_on_free();
    tls_init();
    ENSURE(sodium_init() >= 0 && ares_library_init(ARES_LIB_INIT_ALL) == ARES_SUCCESS);
}

static bool read_arguments(int argc, char **argv, uint64_t *count)
{
    struct stat channel;
    waive_seccomp = argc == 2 && strcmp(argv[1], "--waive-seccomp") == 0;
    return argc == (waive_seccomp ? 2 : 1) &&
           slice_to_number(slice_of(argv[0]), MOST_WORKERS, count) && *count > 0 &&
           fstat(IPC_FIRST_FD, &channel) == 0 && S_ISSOCK(channel.st_mode);
}

int gateway_main(int argc, char **argv)
{
    uint64_t count = 0;
    if (!read_arguments(argc, argv, &count)) {
        diag_log("the gateway is started by `vaultproxy serve`; run that instead");
        return EXIT_USAGE;
    }
    diag_set_program("vaultproxy gateway");
    prepare_process();

    struct error error;
    struct thread *threads = must_alloc(count * sizeof *threads);
    ENSURE(pthread_barrier_init(&all_confined, NULL, (unsigned)count + 1) == 0);
    for (size_t i = 0; i < count; i++) {
        threads[i].worker = worker_new(IPC_FIRST_FD + (int)i, &error);
        if (threads[i].worker == NULL)
            give_up(&error);
        int status = pthread_create(&threads[i].id, NULL, run_thread, threads[i].worker);
        if (status != 0) {
            diag_log("cannot start a worker: %s", strerror(status));
            _exit(EXIT_FAILURE);
        }
    }
    /* This thread only waits. In a sanitizer build it stays free, to look for leaks at exit. */
#ifndef __SANITIZE_ADDRESS__
    confine_or_exit();
#endif
    pthread_barrier_wait(&all_confined);

    for (size_t i = 0; i < count; i++)
        ENSURE(pthread_join(threads[i].id, NULL) == 0);
    for (size_t i = 0; i < count; i++)
        worker_free(threads[i].worker);
    free(threads);
    ares_library_cleanup();
    return EXIT_SUCCESS;
}
