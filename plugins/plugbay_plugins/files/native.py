"""Atomic renames and extended attributes, which Linux and macOS each spell in their own way."""

import contextlib
import ctypes
import errno
import os
import sys

_libc = ctypes.CDLL(None, use_errno=True)
_COPYFILE_ACL, _COPYFILE_XATTR = 1, 4

if sys.platform == "darwin":
    _RENAME, NO_REPLACE, EXCHANGE = "renameatx_np", 4, 2
else:
    _RENAME, NO_REPLACE, EXCHANGE = "renameat2", 1, 2


def rename(folder: int, source: str, target: str, how: int) -> bool:
    """False if this file system cannot do it that way."""
    if not (function := getattr(_libc, _RENAME, None)):
        return False
    if function(folder, os.fsencode(source), folder, os.fsencode(target), how) == 0:
        return True
    if (code := ctypes.get_errno()) in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        return False
    raise OSError(code, os.strerror(code))


def copy_extended_attributes(source: int, target: int) -> None:
    """As many as can be, with the access control list."""
    if sys.platform == "darwin":
        _libc.fcopyfile(source, target, None, _COPYFILE_ACL | _COPYFILE_XATTR)
    else:
        with contextlib.suppress(OSError):
            for attribute in os.listxattr(source):
                with contextlib.suppress(OSError):
                    os.setxattr(target, attribute, os.getxattr(source, attribute))
