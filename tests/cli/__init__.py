"""The command, as a process with limits on its memory, its files and its life."""
