"""Operating-system file locks, which are released if the process crashes."""

import errno
from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock, Timeout

from subbasal.core.errors import StudyError

_UNSUPPORTED_ERRNOS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)


class LockTimeoutError(StudyError):
    """Another process holds the lock."""


class LockUnsupportedError(StudyError, OSError):
    """The file system has no locks. As an `OSError`, it is handled like a read-only one."""


def acquire_lock(path: Path, timeout_s: float, timeout_message: str) -> ExitStack:
    """Lock ``path`` until the returned context is closed, by any thread.

    Raises
    ------
    LockTimeoutError
        With ``timeout_message``, if the lock is still held after ``timeout_s``.
    LockUnsupportedError
        If the file system does not support locks.
    """
    lock = ExitStack()
    try:
        lock.enter_context(FileLock(path, timeout=timeout_s, thread_local=False))
    except Timeout as error:
        raise LockTimeoutError(timeout_message) from error
    except (OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in _UNSUPPORTED_ERRNOS:
            raise
        raise LockUnsupportedError(
            f"{path.parent} is on a file system without file locks, so it cannot be written "
            "safely. Use a local disk, or have locking enabled on the share."
        ) from error
    return lock
