"""The macOS sandbox: Seatbelt through nono, and polled limits. It has not been run on a Mac.

    host ── supervisor ── worker ── whatever the package starts

`backend` and `proof` run in the host. The supervisor and the worker are fresh interpreters that
import nothing of it. On Linux nono uses Landlock, which is how the tests run this code.
"""
