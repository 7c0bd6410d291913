"""Writes a small home, and a server on each database, as this version stores them.

Run it once for each new format:

PYTHONPATH=tests python tests/stored/write.py tests/stored/format-N.tar.xz
"""

import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import plugbay
from playbook import Playbook, plays
from plugbay.server.running import serving
from plugbay_abi import folders
from postgres import cluster
from support import FIXTURES, write_package, write_skill

CLAIMS = [{"employee": "007", "amount": 42.5}]
COUNT = "record-store/increment", {"key": "visits"}
LARGE = b"0123456789" * 7000
COPY = "def copy(call: Call): call.emit_document('copy', call.documents[0].path)"


def install(host, folder):
    for name in "record-store", "pending-view":
        host.install(shutil.copytree(FIXTURES / name, folder / name), grant=True)
    permissions = {"secrets": ["KEY"]}
    source = f"{COPY}\ndef knows(call: Call): return call.secret('KEY') == 'open sesame'"
    host.install(
        write_package(folder / "kit", source, "kit", permissions=permissions),
        grant=True,
        unattended=True,
    )


def fill(host, folder):
    install(host, folder)
    host.secrets.set("kit", "KEY", "open sesame")
    host.install(write_skill(folder / "demo", {"hello.sh": "echo hello"}))
    host.call(*COUNT, call_id="counted").result()
    host.call("kit/copy", documents=[("small", b"x")], call_id="copied").result()
    host.call("pending-view/review", records=CLAIMS, call_id="waiting")
    host.run("demo", "hello.sh", call_id="ran").result()
    plugbay.Conversation(host, "talk", model=Playbook()).send(plays(COUNT)).result()
    note = host.call("note/create", {"title": "Plan"}, call_id="note").result()["id"]
    host.call("note/append", {"id": note, "revision": 0, "text": "Ship"}, call_id="typed").result()


def fill_server(host, server, kept):
    (kept / "token").write_text(token := server.token("alice", 1000))
    plugbay.SignIn(server.url, token).keep(host, "alice")
    plugbay.Device(host, account="alice", name="laptop")
    talk = plugbay.CloudConversation(host, "talk", account="alice")
    talk.send(plays(COUNT), files=[("large", LARGE)]).result()
    with plugbay.Device(host, account="alice"), plugbay.Cloud(host, account="alice") as cloud:
        cloud.call("kit/copy", documents=[("small", b"x")], call_id="copied").result()
        cloud.call("pending-view/review", records=CLAIMS, call_id="waiting")


def fill_postgres(folder, kept):
    """Without the job queue's own tables, which are empty and are its library's to make."""
    kept.mkdir()
    with cluster() as postgres, plugbay.Host(folder / "home", key_file=folder / "key") as host:
        install(host, folder)
        with serving(
            kept, {"playbook": Playbook()}, database=(url := postgres.new_database())
        ) as server:
            fill_server(host, server, kept)
        dump = subprocess.check_output(["pg_dump", "--no-owner", "--inserts", url], text=True)
    parts = re.split(r"(?m)^(?=-- (?:Data for )?Name: )", re.sub(r"(?m)^\\.*", "", dump))
    ours = (part for part in parts if "procrastinate" not in part.partition("\n")[0])
    (kept / "dump.sql").write_text("".join(ours))


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


if __name__ == "__main__":
    (kept := (top := Path(tempfile.mkdtemp())) / "kept").mkdir()
    with plugbay.Host(top / "home", key_file=top / "key", providers=[plugbay.Desk()]) as host:
        fill(host, top)
        with serving(kept, {"playbook": Playbook()}) as server:
            fill_server(host, server, kept)
        host.backup(kept / "home", kept / "key")
    fill_postgres(top / "other", kept / "postgres")
    with tarfile.open(sys.argv[1], "x:xz") as archive:
        archive.add(kept, ".", filter=anonymous)
    folders.remove(top)
