#include "policy/config/audit_output.h"

#include "base/file.h"
#include "policy/config/config.h"

#include <sys/stat.h>

/* A large policy is slow to compile, so that is done only if it has the word. */
bool config_file_audits_to_stdout(const char *path)
{
    struct buf text = {0};
    struct error ignored;
    struct stat status;
    bool may = stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
               file_read(path, &text, &ignored) &&
               slice_search(buf_slice(&text), SLICE("stdout")) < buf_len(&text);
    buf_free(&text);
    struct config *config = may ? config_load(path, &ignored) : NULL;
    bool does = config != NULL && config->audit_to_stdout;
    config_free(config);
    return does;
}
