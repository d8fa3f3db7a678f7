"""A backend in a child process, so that its crashes and hangs can be survived."""
