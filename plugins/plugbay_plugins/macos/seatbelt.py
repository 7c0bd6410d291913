"""Seatbelt rules that close what nono's own profile leaves open. On Linux nono ignores them.

They follow nono's file rules, and the last match wins. An operation that nono allows by its full
name is denied by its full name, since a wildcard would not outrank it.
"""

_SHARED_MEMORY = "ipc-posix-shm-read-data ipc-posix-shm-write-data ipc-posix-shm-write-create"

RULES = (
    # System services act for their clients, outside the sandbox. This one only names users.
    "(deny mach-lookup mach-per-user-lookup mach-task-name)",
    '(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))',
    f"(deny {_SHARED_MEMORY})",
    "(deny pseudo-tty system-fsctl file-link)",
    "(deny signal process-info*)",
    "(allow signal process-info* (target self))",
    "(allow signal process-info* (target same-sandbox))",
    # Another process's environment is a sysctl with no name, so only a list can leave it out.
    "(deny sysctl-read)",
    """(allow sysctl-read
        (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.")
        (sysctl-name-prefix "kern.os") (sysctl-name "kern.version") (sysctl-name "kern.hostname")
        (sysctl-name "kern.argmax") (sysctl-name "kern.ngroups") (sysctl-name "kern.usrstack64")
        (sysctl-name "kern.maxfilesperproc") (sysctl-name "kern.secure_kernel")
        (sysctl-name "sysctl.proc_translated") (sysctl-name "vm.loadavg"))""",
    # nono's network rules come after these, and would let a package send names to the resolver's
    # Unix socket. Name each call: the compiler checks a name, and a bad number reaches the kernel.
    "(deny syscall-unix (syscall-number SYS_socket SYS_socket_delegate SYS_connect SYS_connectx))",
    # F_SETOWN aims signals. F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a read-only file.
    "(deny system-fcntl (fcntl-command 6 80 110))",
    # As on Linux. Without it no link in a system path resolves, and a search of PATH stops.
    "(allow file-read-metadata)",
    '(allow file-read-data file-write-data (subpath "/dev/fd"))',
)
WITH_SHARED_MEMORY = (f"(allow {_SHARED_MEMORY} ipc-posix-shm* ipc-posix-sem*)",)
