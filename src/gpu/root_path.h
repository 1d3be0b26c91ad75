/* Paths below a driver root, which is mounted somewhere other than "/" in a container. */
#pragma once

/* The path as this process sees it, with links followed inside the root. NULL if it does not exist. */
char *root_resolve(const char *root, const char *relative);
/* A file such as "proc/devices": the one below the root if it exists, else the host's. Never NULL. */
char *root_system_file(const char *root, const char *relative);
