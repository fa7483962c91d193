/* Git's directories, told by what they hold. Nothing here runs git or trusts a name. */
#pragma once

#include "base/slice.h"
#include "sandbox/host/texts.h"

bool repository_is_at(const char *directory);
/* Whether git might use DIRECTORY's configuration, even though a part is missing. */
bool repository_could_be_at(const char *directory);
/* Whether PATH is a repository's configuration, or a hook. */
bool repository_obeys(const char *path);
/* Whether PATH, with CONTENT, is the file by which every linked worktree finds its repository. */
bool repository_is_plain_pointer(const char *path, struct slice content);
/* Whether PATH is a repository's index, or a part of one. */
bool repository_has_index_at(const char *path);

/* Takes a line of a `.git` file or a list of alternates, without its CR or LF. */
struct slice repository_next_line(struct slice *rest);
/* Whether each alternate in TEXT, the content of PATH, lies in the same one of ROOTS as PATH. */
bool repository_borrows_within(const char *path, struct slice text, const struct texts *roots);
/* Whether PATH is the `gitdir` file in the record of a linked worktree that does not exist. */
bool repository_has_lost_worktree(const char *path);

/* What DIRECTORY's `.git` file names, whether or not that points back; or NULL. */
char *repository_named_by(const char *directory);
/* If DIRECTORY is a linked worktree, the directory that it shares with the others; or NULL. */
char *repository_shared_by(const char *directory);
/* Whether DIRECTORY's `.git` file names a git directory that is outside it, but within ROOTS. */
bool repository_is_linked(const char *directory, const struct texts *roots);
/* Whether WORKTREE, a `core.worktree` of git directory DIRECTORY, points back as a submodule's. */
bool repository_has_worktree(const char *directory, struct slice worktree);
