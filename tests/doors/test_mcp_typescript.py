import shutil
import subprocess
from pathlib import Path

import pytest
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from support import COMMAND


@pytest.fixture(scope="module")
def script(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("typescript")
    options = ["--prefix", folder, "--no-package-lock", "--ignore-scripts", "--no-audit"]
    subprocess.run(
        [program("npm"), "install", *options, "@modelcontextprotocol/client@2"], check=True
    )
    return shutil.copy(Path(__file__).with_name("mcp_client.mjs"), folder)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_official_client_calls_answers_and_cancels(
    program, script, site, http, transport, mode
):
    where = COMMAND if transport == "stdio" else [http.url, http.headers["Authorization"]]
    command = [program("node"), script, mode, *where]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=site.env, text=True, **pipes) as client:
        version = client.stdout.readline().strip()
        assert version and (version in MODERN_PROTOCOL_VERSIONS) == (mode == "auto")
        assert site.last().tool == "pkg/wait"
        site.wait_until_cancelled()
    assert client.returncode == 0
