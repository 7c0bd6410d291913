"""The system files that ordinary programs need to read."""

import functools
import os
import sys

_SYSTEM = """
    /nix/store
    /etc/alternatives /etc/ld.so.cache /etc/os-release /etc/passwd /etc/group /etc/nsswitch.conf
    /etc/mime.types /etc/gitconfig /etc/localtime /etc/timezone /etc/locale.alias /etc/papersize
    /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/ca-trust /etc/pki/tls/certs
    /etc/pki/tls/openssl.cnf /etc/crypto-policies /etc/fonts /var/cache/fontconfig
    /proc/cpuinfo /proc/meminfo /proc/stat /proc/loadavg /sys/devices/system/cpu
    /dev/random /dev/urandom
"""
# Not all of /usr: containers keep applications, and their secrets, in /usr/src.
_PROGRAMS = [
    f"{prefix}/{name}"
    for prefix in ("", "/usr", "/usr/local")
    for name in ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "share", "include")
    if prefix or name not in ("share", "include")
]
DEVICES = ("/dev/null", "/dev/zero", "/dev/full")


@functools.cache
def system_paths() -> tuple[str, ...]:
    # Not the interpreter's whole prefix: that can be a person's home folder.
    python = [
        getattr(sys, "_base_executable", sys.executable),
        f"{sys.base_prefix}/lib",
        os.path.dirname(os.__file__),
    ]
    python += [f"{sys.base_prefix}/share/zoneinfo", f"/etc/python3.{sys.version_info.minor}"]
    found = filter(os.path.exists, [*_PROGRAMS, *_SYSTEM.split(), *python])
    return tuple(dict.fromkeys(map(os.path.realpath, found)))
