"""The Linux sandbox: Landlock, seccomp and resource limits, with no privilege and no namespaces.

    host ── launcher ── supervisor ── worker ── whatever the package starts

`backend`, `spawn`, `switchboard` and `names` run in the host. The rest runs in the launcher and its
forks, and imports nothing of the host. Only the worker is confined, and only it runs package code.
"""
