"""An SSH server, keys, and the messages of an SSH agent."""
