"""The seccomp filter.

It is an allow-list, so system calls added by later kernels, and the x32 numbers, are refused too.
A refusal is an errno, never a kill.
"""

import errno
import os
import socket
import termios

import seccompy
from seccompy import Action, ArgCmp, CmpOp, Filter, FilterFlag
from seccompy.syscalls import syscall_nr

from plugbay_plugins.linux import metadata

# Landlock governs those that take a path. The rest act on the caller or on what it has open.
_ALLOWED = """
    read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close
    close_range dup dup2 dup3 pipe pipe2 sendfile splice tee copy_file_range fadvise64 readahead
    flock fsync fdatasync sync_file_range ftruncate creat
    stat fstat lstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink
    readlinkat getdents getdents64 getcwd chdir fchdir umask
    mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 link linkat symlink symlinkat
    mknod mknodat
    brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock membarrier mseal
    pkey_alloc pkey_free pkey_mprotect get_mempolicy set_mempolicy mbind map_shadow_stack
    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait
    epoll_pwait2 eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_settime timerfd_gettime
    recvfrom recvmsg recvmmsg shutdown getsockname getpeername getsockopt
    fork vfork execve execveat exit exit_group wait4 waitid pidfd_open
    getpid getppid gettid getpgid getpgrp getsid getuid geteuid getgid getegid getgroups getresuid
    getresgid setuid setgid setreuid setregid setresuid setresgid capget
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait
    sigaltstack restart_syscall pause alarm getitimer setitimer timer_create timer_settime
    timer_gettime timer_getoverrun timer_delete
    futex futex_waitv futex_wait futex_wake futex_requeue set_robust_list set_tid_address rseq
    arch_prctl sched_yield sched_getaffinity sched_getparam sched_getscheduler sched_getattr
    sched_get_priority_max sched_get_priority_min getpriority getcpu
    time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep times
    uname sysinfo getrandom getrusage getrlimit setrlimit
    seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self
"""
_REFUSED = {
    errno.EACCES: "bind listen accept accept4",
    errno.EPERM: "ptrace process_vm_readv process_vm_writev unshare setns mount chroot setgroups",
    errno.ENOTSUP: """
        fallocate setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr
        getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr
    """,
}

# These take a process first. Zero is the caller; the supervisor checks any other.
SIGNALS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
TUNING = ("prlimit64", "sched_setaffinity", "sched_setparam", "sched_setscheduler")

DETACHING = ("setsid", "setpgid")

_IOCTLS = (
    *(termios.TCGETS, termios.TIOCGWINSZ, termios.TIOCGPGRP),
    *(termios.FIONREAD, termios.FIONBIO, termios.FIOCLEX, termios.FIONCLEX),
)
_IPV6_2292PKTOPTIONS = 6
_ROUTING_OPTIONS = (
    (socket.IPPROTO_IP, socket.IP_OPTIONS),
    (socket.IPPROTO_IPV6, socket.IPV6_RTHDR),
    (socket.IPPROTO_IPV6, _IPV6_2292PKTOPTIONS),
)
_F_SETOWN, _F_SETOWN_EX, _F_SETLEASE, _F_NOTIFY = 8, 15, 1024, 1026
_PR_SET_DUMPABLE = 4
_CLONE_NEW_ANY_NAMESPACE = 0x7E020000


def number(name: str) -> int | None:
    """None where this architecture has no such call, as aarch64 has no `open`."""
    try:
        return syscall_nr(name)
    except ValueError:
        return None


def build_filter(landlock_abi: int) -> Filter:
    flags = FilterFlag.NEW_LISTENER
    if seccompy.flag_supported(flags | FilterFlag.WAIT_KILLABLE_RECV):
        flags |= FilterFlag.WAIT_KILLABLE_RECV
    rules = Filter(Action.ERRNO | errno.ENOSYS, flags=flags)
    for name in filter(_exists, _ALLOWED.split()):
        rules.allow(name)
    for code, names in _REFUSED.items():
        for name in names.split():
            rules.errno(name, code)
    _add_file_rules(rules, landlock_abi)
    _add_socket_rules(rules)
    _add_process_rules(rules, landlock_abi)
    assert rules.program  # Compiles it here, once, rather than in each worker.
    return rules


def _add_file_rules(rules: Filter, landlock_abi: int) -> None:
    for name in filter(_exists, metadata.CALLS):
        rules.notify(name)
    for name, flags in (("open", 1), ("openat", 2)):
        if not _exists(name):
            continue
        if landlock_abi < 3:  # It lets O_TRUNC empty a file that is not opened for writing.
            for mode in (os.O_RDONLY, os.O_ACCMODE):
                opening = _bits(flags, mode | os.O_TRUNC, os.O_ACCMODE | os.O_TRUNC)
                rules.errno(name, errno.EACCES, args=[opening])
        rules.allow(name)
    # Other requests set file flags or push keys into a terminal.
    for request in _IOCTLS:
        rules.allow("ioctl", args=[_bits(1, request)])
    rules.errno("ioctl", errno.ENOTTY)
    # These aim a signal at any process, or stall and watch others' use of a file.
    for command in (_F_SETOWN, _F_SETOWN_EX, _F_SETLEASE, _F_NOTIFY):
        rules.errno("fcntl", errno.EPERM, args=[_bits(1, command)])
    rules.allow("fcntl")


def _add_socket_rules(rules: Filter) -> None:
    # One end of a datagram pair could still send to any named socket.
    for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
        rules.allow("socketpair", args=[_bits(0, socket.AF_UNIX), _bits(1, kind, 0xF)])
    rules.errno("socketpair", errno.EACCES)
    for family in (socket.AF_INET, socket.AF_INET6):
        rules.notify("socket", args=[_bits(0, family)])
    rules.errno("socket", errno.EACCES)
    rules.notify("connect")
    # Fast Open connects as it sends, and a route in a packet sends it by way of another host.
    for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        rules.allow(name, args=[_bits(flags, 0, socket.MSG_FASTOPEN)])
        rules.errno(name, errno.EACCES)
    for level, option in _ROUTING_OPTIONS:
        rules.errno("setsockopt", errno.EACCES, args=[_bits(1, level), _bits(2, option)])
    rules.allow("setsockopt")


def _add_process_rules(rules: Filter, landlock_abi: int) -> None:
    rules.allow("clone", args=[_bits(0, 0, _CLONE_NEW_ANY_NAMESPACE)])
    rules.errno("clone", errno.EPERM)
    # An undumpable process would hide its files from the supervisor.
    rules.errno("prctl", errno.EPERM, args=[_bits(0, _PR_SET_DUMPABLE)])
    rules.allow("prctl")
    rules.allow("setpriority", args=[_bits(0, os.PRIO_PROCESS), _bits(1, 0)])
    rules.errno("setpriority", errno.EPERM)
    # With no signal scope, a tree is stopped group by group, so new groups must wait their turn.
    for name in DETACHING:
        (rules.allow if landlock_abi >= 6 else rules.notify)(name)
    for name in (*SIGNALS, *TUNING):
        if name in SIGNALS and landlock_abi >= 6:  # Landlock itself keeps signals inside.
            rules.allow(name)
        else:
            rules.allow(name, args=[_bits(0, 0)])
            rules.notify(name)


def _exists(name: str) -> bool:
    return number(name) is not None


def _bits(index: int, value: int, mask: int = 0xFFFFFFFF) -> ArgCmp:
    """Compares the low half only by default, because the kernel ignores the rest of an int."""
    return ArgCmp(index, CmpOp.MASKED_EQ, value, mask)
