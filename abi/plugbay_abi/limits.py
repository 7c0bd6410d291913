"""The size limits of a call, known to the host and its workers alike."""

MIB = 1024 * 1024

VALUE_BYTES = 32 * MIB  # arguments, a result or one store value, as JSON
NESTING = 254  # the deepest that orjson writes
RECORDS = 2_000_000
RECORDS_BYTES = 512 * MIB
DOCUMENTS = 10_000
DOCUMENTS_BYTES = 4096 * MIB
STREAM_BYTES = 256 * MIB  # a script's stdin, stdout or stderr
ARGUMENT_BYTES = 128 * 1024  # one of a script's arguments: the most that Linux passes
ARGUMENTS_BYTES = MIB
PRELOADS = 5000
VIEW_BYTES = MIB  # a view with its state, or an answer, as JSON
VIEWS = 100
STORE_KEY_CHARS = 1024
STORE_WRITE_BYTES = 128 * MIB
LOG_BYTES = MIB
PROGRESS_KEPT = 100
CHUNK_BYTES = MIB
