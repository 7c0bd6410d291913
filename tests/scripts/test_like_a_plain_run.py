"""Each script runs unconfined once, then cold, while its imports are learnt, and preloaded."""

import os
import shutil
import subprocess
import sys

import pytest

from support import write_files, write_skill

INPUTS = {"in/a.txt": "alpha\n", "in/b.txt": "beta\n", "in/sub/c.txt": "gamma\n"}
STDIN = b"one\r\ntwo \xff\n" * 3

PYTHON = {
    "identity": """
        import os, sys
        from pathlib import Path
        print(__name__, sys.argv, sys.path[0], __file__, __spec__, __package__, sorted(globals()))
        print(Path(__file__).resolve() == Path(sys.argv[0]), Path(__file__).parents[1].name)
        print(sys.stdout.encoding, sys.stdout.errors, sys.stdout.name, sys.stdout.mode, exit, help)
        print(sys.stdin.isatty(), sys.stdin.seekable(), sys.stdout.seekable(), os.umask(0))
        print([fd for fd in range(3, 100) if os.path.exists(f"/proc/self/fd/{fd}")])
    """,
    "stdin": "import sys; print(ascii(sys.stdin.readline()), sys.stdin.buffer.read(), flush=True)",
    "stdin_by_path": "print(open('/dev/stdin', 'rb').read(), file=open('/dev/stdout', 'w'))",
    "binary_output": "import sys; sys.stdout.buffer.write(bytes(range(256)) * 4000)",
    "exit_message": "import sys; print('before'); sys.exit('it failed')",
    "exit_wraps": "raise SystemExit(259)",
    "hard_exit": "import os; print('lost'); os._exit(4)",
    "signal": "import os; os.kill(os.getpid(), 15)",
    "interrupt": "raise KeyboardInterrupt",
    "traceback": "import json\ndef f():\n    json.loads('{')\ntry: f()\nexcept ValueError: 1 / 0",
    "syntax_error": "def (:",
    "syntax_warning": "print(1 is 1)",
    "deprecated_module": "import sre_constants",
    "own_excepthook": "import sys; sys.excepthook = lambda *a: print('hook'); 1 / 0",
    "argparse": "import argparse; argparse.ArgumentParser().parse_args()",
    "order_with_a_child": "import os; print('parent'); os.system('echo child; echo err >&2')",
    "its_own_interpreter": """
        import subprocess, sys
        subprocess.run([sys.executable, "-c", "print(6 * 7)"])
    """,
    "threads_and_atexit": """
        import atexit, concurrent.futures, threading, time
        atexit.register(print, "last")
        threading.Thread(target=lambda: (time.sleep(0.05), print("thread"))).start()
        threading.Thread(target=time.sleep, args=[100], daemon=True).start()
        concurrent.futures.ThreadPoolExecutor().submit(time.sleep, 0.01)
    """,
    "unclosed_files": """
        import logging, signal, tempfile, zipfile
        def handler(*_): pass
        signal.signal(signal.SIGUSR1, handler)
        plain = open("plain.txt", "w"); plain.write("kept")
        archive = zipfile.ZipFile("a.zip", "w"); archive.writestr(zipfile.ZipInfo("x"), "kept")
        logging.basicConfig(filename="log.txt", format="%(message)s"); logging.error("kept")
        logging.held = open("held.txt", "w"); logging.held.write("kept")
        gone = tempfile.NamedTemporaryFile(dir=".")
    """,
    "destructor": """
        class Last:
            def __del__(self): print(WORD)
        last = Last()
        WORD = "bye"
    """,
    "replaced_stdout": """
        import io, sys
        sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-16-le"); print("é")
    """,
    "c_stdio": "import ctypes; ctypes.CDLL(None).printf(b'from C')",
    "pickle_main": "import pickle\nclass A: pass\nprint(type(pickle.loads(pickle.dumps(A()))))",
    "asyncio": "import asyncio; print(asyncio.run(asyncio.to_thread(abs, -1)))",
    "fork": """
        import os, sys
        if os.fork() == 0: print("child"); sys.exit(3)
        print(os.wait()[1])
    """,
    "sibling": "import helper; from parts import piece; print(helper.NAME, piece.__name__)",
    "sibling_fails": "import broken",
    "file_changes": """
        import os, shutil
        open("in/a.txt", "a").write("more"); os.remove("in/b.txt"); os.chmod("in/sub/c.txt", 0o600)
        os.makedirs("new/empty"); open("new/run.sh", "w").close(); os.chmod("new/run.sh", 0o755)
    """,
    "same_size_and_time": """
        import os
        was = os.stat("in/a.txt"); open("in/a.txt", "w").write("ALPHA\\n")
        os.utime("in/a.txt", ns=(was.st_atime_ns, was.st_mtime_ns)); print(was.st_mtime_ns)
    """,
    "moved_folder": "import os; os.rename('in', 'out'); open('in', 'w').close()",
    "copied_template": """
        import pathlib, shutil
        shutil.copytree(pathlib.Path(__file__).parents[1] / "assets", "site")
        open("site/page.txt", "a").write("edited"); open("site/new.txt", "w").close()
    """,
}
SCRIPTS = {
    **{f"scripts/case_{name}.py": source for name, source in PYTHON.items()},
    "scripts/pipes.sh": """
        #!/bin/bash -e
        [ -p /dev/stdin ] && yes | head -1
        diff <(cat) <(echo one) | wc -l; echo "$0 $#" > /dev/stderr
        cat <<END > here.txt
        $(basename "$(dirname "$0")")
        END
        false; echo not reached
    """,
    "scripts/straggler.sh": "exec > >(sleep 0.05; tee log.txt); echo late; exit 7",
    "scripts/cleanup.sh": "trap 'trap \"\" TERM; kill 0' EXIT; sleep 100 & sleep 0.1; echo done",
    "scripts/no_suffix": "#!/usr/bin/env python3\nimport sys; print(sys.argv[1:])",
    "scripts/common.js": """
        const fs = require("fs");
        fs.writeFileSync("out.json", JSON.stringify([process.argv.slice(2), require("./lib")]));
        console.log(fs.readFileSync(0).length); process.exitCode = 5;
    """,
    "scripts/module.mjs": "console.log(import.meta.url === `file://${process.argv[1]}`)",
    "-m scripts.as_module": """
        import sys
        from . import helper
        from scripts.parts import piece
        print(__name__, __package__, __spec__.name, sys.argv, helper.NAME); 1 / 0
    """,
}
HIDING = {
    "scripts/run.py": "import random, token; print(random.MINE, token.MINE)",
    "scripts/random.py": "MINE = 1",
    "scripts/token.py": "MINE = 2",
    "scripts/far.py": """
        import os, sys
        sys.path.insert(0, os.path.dirname(__file__) + "/../lib")
        import datetime; print(datetime.MINE)
    """,
    "lib/datetime.py": "MINE = 3",
}
OTHERS = {
    "scripts/helper.py": "print('imported'); NAME = __name__",
    "scripts/broken.py": "def f():\n    raise ValueError('no')\nf()",
    "scripts/parts/__init__.py": "",
    "scripts/parts/piece.py": "",
    "scripts/lib.js": "module.exports = 42",
    "assets/page.txt": "page",
}
ARGS = ["--flag", "two words", "", "é;$(x)*"]


def tree(folder):
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {str(p.relative_to(folder)): (p.read_bytes(), p.stat().st_mode & 0o777) for p in paths}


def plain_run(source, script, work):
    path = source / script
    programs = {".sh": ["bash"], ".js": ["node"], ".mjs": ["node"]}
    command = [*programs.get(path.suffix, [sys.executable]), path]
    environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1"}
    if script.startswith("-m"):
        command, environment["PYTHONPATH"] = [sys.executable, *script.split()], str(source)
    elif path.read_text().startswith("#!/bin/bash -e"):
        command.insert(1, "-e")
    before = tree(work)
    options = {"cwd": work, "env": environment, "umask": 0o022, "start_new_session": True}
    done = subprocess.run([*command, *ARGS], input=STDIN, capture_output=True, **options)
    after = tree(work)
    changed = {name: file for name, file in after.items() if before.get(name) != file}
    return done.returncode, done.stdout, done.stderr, changed, sorted(before.keys() - after.keys())


def compare(host, tmp_path, script, files):
    source = write_skill(tmp_path / "demo", files)
    host.install(source)
    stored = bytes(host.skill("demo").path("SKILL.md").parent)
    given = write_files(tmp_path / "given", INPUTS)
    expected = plain_run(source, script, shutil.copytree(given, tmp_path / "work"))
    for _ in range(3):
        receipt = host.run("demo", script, ARGS, files=[given / "in"], stdin=STDIN)
        assert receipt.status == "completed", receipt.error
        said = (text.replace(stored, bytes(source)) for text in (receipt.stdout, receipt.stderr))
        changed = {each.name: (each.read_bytes(), each.mode) for each in receipt.documents}
        assert (receipt.exit_code, *said, changed, sorted(receipt.deleted)) == expected
    assert tree(given) == tree(write_files(tmp_path / "again", INPUTS))


@pytest.mark.parametrize("script", SCRIPTS)
def test_it_gives_what_a_plain_run_gives(host, tmp_path, script):
    file = f"{script[3:].replace('.', '/')}.py" if script.startswith("-m") else script
    compare(host, tmp_path, script, OTHERS | {file: SCRIPTS[script]})


@pytest.mark.parametrize("script", ["scripts/run.py", "scripts/far.py"])
def test_a_loaded_module_hides_none_of_the_scripts_own(host, tmp_path, script):
    compare(host, tmp_path, script, HIDING)
    assert host.run("demo", script).exit_code == 0


def test_stdin_is_closed_by_default(host, skill):
    skill({"a.py": "input()", "a.sh": "cat; [ -p /dev/stdin ] || echo no pipe"})
    assert b"EOFError" in host.run("demo", "a.py").stderr
    assert host.run("demo", "a.sh").result() == b"no pipe\n"
