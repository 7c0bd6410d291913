import pytest


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "granted").mkdir()
    return tmp_path / "granted"


@pytest.fixture
def files(host, folder):
    """Calls a file tool in a granted folder, and approves it unless told not to."""
    handle = host.files.allow(folder, conversation="c").handle

    def call(tool, path="", approve=True, **arguments):
        given = {"handle": handle, "path": path} | arguments
        receipt = host.call(f"files/{tool}", given, conversation="c")
        waits = approve and receipt.status == "pending"
        return host.answer(receipt.id, {"approved": True}) if waits else receipt

    call.handle = handle
    return call
