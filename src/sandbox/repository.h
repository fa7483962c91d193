/* Git's directories, told by what they hold. Nothing here runs git or trusts a name. */
#pragma once

#include "base/slice.h"

bool repository_is_at(const char *directory);
/* Whether PATH is a repository's configuration, or a hook. */
bool repository_obeys(const char *path);
/* Whether PATH, with CONTENT, is the file by which every linked worktree finds its repository. */
bool repository_is_plain_pointer(const char *path, struct slice content);
/* Whether PATH is a repository's index, or a part of one. */
bool repository_has_index_at(const char *path);

/* If DIRECTORY is a linked worktree, the directory that it shares with the others; or NULL. */
char *repository_shared_by(const char *directory);
