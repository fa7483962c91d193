#include "base/diag.h"

#include "base/clock.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LONGEST_LINE 2048
/* With its frame, a line fits PIPE_BUF, and so is written in one piece. */
#define LONGEST_QUOTED 3800

static const char *program = "vaultproxy";
static bool uses_json, shares_stdout, is_holding;
static char held[16384];
static void (*json_watcher)(const char *line);

void error_format(struct error *error, const char *format, ...)
{
    struct error next; /* The arguments may point into ERROR. */
    va_list args;
    va_start(args, format);
    (void)vsnprintf(next.text, sizeof next.text, format, args);
    va_end(args);
    *error = next;
}

void error_prefix(struct error *error, const char *format, ...)
{
    struct error context;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(context.text, sizeof context.text, format, args);
    va_end(args);
    error_format(error, "%s: %s", context.text, error->text);
}

void diag_set_program(const char *name)
{
    program = name;
}

void diag_use_json(void)
{
    struct stat out;
    struct stat err;
    uses_json = true;
    shares_stdout = fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
                    out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

void diag_watch_json(void (*watcher)(const char *line))
{
    json_watcher = watcher;
}

void diag_hold(bool is_inside_line)
{
    is_holding = is_inside_line && shares_stdout;
    if (!is_holding && held[0] != '\0') {
        (void)fputs(held, stderr);
        held[0] = '\0';
    }
}

/* Returns false if LINE is lost. */
static bool put_or_hold(const char *line)
{
    if (!is_holding)
        return fputs(line, stderr) >= 0;
    if (strlen(held) + strlen(line) >= sizeof held)
        return false;
    memcpy(&held[strlen(held)], line, strlen(line) + 1);
    return true;
}

/* This allocates nothing, since it also reports that memory has run out. */
static void write_json(const char *level, const char *process, const char *message)
{
    char quoted[LONGEST_QUOTED] = "";
    char time[CLOCK_TEXT_SIZE];
    char line[LONGEST_QUOTED + 256];
    if (strncmp(message, "warning: ", strlen("warning: ")) == 0) {
        level = "warning";
        message += strlen("warning: ");
    }
    for (size_t at = 0; *message != '\0' && at + sizeof "\\u0000" < sizeof quoted; message++) {
        unsigned char c = (unsigned char)*message;
        if (c < ' ' || c > '~')
            text_format(&quoted[at], sizeof quoted - at, "\\u%04x", c);
        else
            text_format(&quoted[at], sizeof quoted - at, "%s%c", c == '"' || c == '\\' ? "\\" : "",
                        c);
        at += strlen(&quoted[at]);
    }
    clock_format(clock_wall(), time);
    text_format(line, sizeof line,
                "{\"ts\":\"%s\",\"level\":\"%s\",\"event\":\"diagnostic\",\"process\":\"%s\","
                "\"message\":\"%s\"}\n",
                time, level, process, quoted);
    flockfile(stderr);
    if (put_or_hold(line) && json_watcher != NULL)
        json_watcher(line);
    funlockfile(stderr);
}

/* A child may have been taken over, so it can choose among these names and no other. */
bool diag_relay_as_json(const char *line)
{
    static const char *const names[][2] = {{"vaultproxy gateway: ", "gateway"},
                                           {"vaultproxy console: ", "console"},
                                           {"vaultproxy control: ", "control"},
                                           {"vaultproxy monitor: ", "monitor"},
                                           {"vaultproxy-helper: ", "helper"}};
    const char *process = "child";
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strncmp(line, names[i][0], strlen(names[i][0])) == 0) {
            line += strlen(names[i][0]);
            process = names[i][1];
            break;
        }
    }
    if (uses_json)
        write_json("info", process, line);
    return uses_json;
}

static void write_line(const char *level, char *line)
{
    for (char *c = line; *c != '\0'; c++) {
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = '?';
    }
    if (uses_json)
        write_json(level, "keeper", line);
    else
        (void)fprintf(stderr, "%s: %s\n", program, line);
}

void diag_log(const char *format, ...)
{
    char line[LONGEST_LINE];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(line, sizeof line, format, args);
    va_end(args);
    write_line("info", line);
}

void diag_fail(const char *text)
{
    char line[LONGEST_LINE];
    text_format(line, sizeof line, "%s", text);
    write_line("error", line);
}

void diag_abort(const char *what, const char *file, int line)
{
    char text[LONGEST_LINE];
    text_format(text, sizeof text, "internal error at %s:%d: %s", file, line, what);
    write_line("error", text);
    abort();
}

void *must_alloc(size_t size)
{
    void *memory = calloc(1, size > 0 ? size : 1);
    ENSURE(memory != NULL);
    return memory;
}

char *must_strdup(const char *text)
{
    char *copy = strdup(text);
    ENSURE(copy != NULL);
    return copy;
}

char *must_format(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    ENSURE(length >= 0);
    return text;
}

void text_format(char *out, size_t size, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    (void)vsnprintf(out, size, format, args);
    va_end(args);
}
