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
# Not all of /System: the disk with people's files is mounted below it.
_MACOS = """
    /System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Apple/usr
    /Library/Developer/CommandLineTools /Library/Fonts /etc/apache2/mime.types
    /var/db/dyld /var/db/timezone /var/select
    /opt/homebrew/Cellar /opt/homebrew/opt /opt/homebrew/lib /opt/homebrew/share
    /usr/local/Cellar /usr/local/opt /usr/local/etc/mime.types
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
    wanted = [*_PROGRAMS, *_SYSTEM.split(), *python]
    if sys.platform == "darwin":
        wanted += _MACOS.split()
        if getattr(sys, "_framework", ""):  # Then the prefix holds nothing but Python.
            wanted.append(sys.base_prefix)
    found = filter(os.path.exists, wanted)
    return tuple(dict.fromkeys(map(os.path.realpath, found)))
