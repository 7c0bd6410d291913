"""Reading skills as people write them, naming them, and loading their files."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import plugbay
from plugbay_plugins.formats import mcp_config, skill_files
from support import ending, skill_md, write_files, write_package, write_skill

BODY = "\n# Body\n\n---\nmore\n"
BOMB = "a: &a [x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefghijk", "bcdefghijkl", strict=True)
)


@pytest.mark.parametrize(
    ("front", "name", "note"),
    [
        ("name: demo\ndescription: Use it: now", "demo", "not valid YAML"),
        ("name: 'demo'\ndescription: >\n  Use it:\n  now\nx: [", "demo", "not valid YAML"),
        (
            "name: demo\ndescription: 'Use it: now'\nversion: 1",
            "demo",
            "unknown keys are ignored: 'version'",
        ),
        ("name: demo\ndescription: 'Use it: now'\nmetadata: {n: 1}", "demo", "metadata"),
        ("name: demo\ndescription: 'Use it: now'\nallowed-tools: [A]", "demo", "not a string"),
        ("name: demo\r\ndescription: 'Use it: now'\r", "demo", "CRLF"),
        ("name: other\ndescription: 'Use it: now'", "other", "not its folder's"),
        ("name: My Skill\ndescription: 'Use it: now'", "My Skill", "not lower-case"),
        ("name: ../../x\ndescription: 'Use it: now'", "demo", "not lower-case"),
        ("name: 2048\ndescription: 'Use it: now'", "2048", "name is not a string"),
        ("description: 'Use it: now'", "demo", "no name"),
        (f"{BOMB}name: demo\ndescription: 'Use it: now'\nlicense: *l", "demo", "unknown keys"),
        ("name: demo\ndescription: Use it: now\nx: " + "[" * 5000, "demo", "not valid YAML"),
        ("name: demo\ndescription: 'Use it: now'\nx: " + "[" * 5000, "demo", "over 16 brackets"),
        (
            "name: demo\ndescription: 'Use it: now'\nx: !!python/object/apply:os.abort []",
            "demo",
            "'x'",
        ),
    ],
    ids=range(15),
)
def test_departures_load_and_are_reported(host, skill, front, name, note):
    package = skill({"SKILL.md": f"\ufeff---\n{front}\n---\n{BODY}".encode(), "a.sh": "echo ran"})
    assert [note in each for each in package.notes] == [True]
    found = host.skill(name)
    assert (found.name, found.description, found.instructions) == (
        name,
        "Use it: now",
        BODY.strip(),
    )
    assert host.run(name, "a.sh").result() == b"ran\n"


def test_any_front_matter_gives_a_skill(tmp_path):
    pieces = [
        "name: ",
        "description: ",
        "\n",
        "  ",
        "- ",
        '"',
        "\\ud800",
        "&a ",
        "*a",
        "? ",
        "{",
        "é",
    ]
    (file := tmp_path / "SKILL.md").touch()

    @given(st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=20))
    def check(parts):
        file.write_text(f"---\n{''.join(parts)}\n---\n")
        skill, _ = skill_files.read(file, tmp_path)
        assert skill.name.isprintable() and "/" not in skill.name
        skill.description.encode()

    check()


def test_with_no_front_matter_it_is_no_skill(host, skill, tmp_path):
    with pytest.raises(plugbay.PackageError, match=r"invalid_skill: SKILL\.md: .* front matter"):
        skill({"SKILL.md": "# Only a heading"})
    write_skill(tmp_path / "demo/inner")
    assert [each.name for each in host.install(tmp_path / "demo").skills] == ["inner"]


@pytest.mark.parametrize("manifest", [".claude-plugin/plugin.json", ".codex-plugin/plugin.json"])
def test_vendor_layouts(host, tmp_path, manifest):
    declared = {"name": "My Kit", "version": "2.1", "skills": "./skills/", "hooks": {}}
    write_files(tmp_path / "kit", {manifest: json.dumps(declared), "bin/shared.sh": "echo shared"})
    write_skill(tmp_path / "kit/skills/one")
    package = host.install(tmp_path / "kit")
    assert (package.ref, "not its hooks" in package.notes[1]) == ("my-kit@2.1", True)
    assert host.run("my-kit/one", "../../bin/shared.sh").result() == b"shared\n"


def test_agent_plugins_have_skills_only_in_the_fixed_place(host, tmp_path):
    source = write_package(tmp_path / "p", "def f(): return 1")
    write_skill(source / "skills/one"), write_skill(source / "skills/group/two")
    package = host.install(source)
    assert [skill.name for skill in package.skills] == ["one"]
    assert package.notes[0].startswith("skills/group/two/SKILL.md: ")


def test_a_collection_with_mirrors_and_broken_links(host, tmp_path):
    root = tmp_path / "All Skills"
    write_skill(root / "team/one"), write_skill(root / ".system/two")
    write_files(root, {".codex/readme": "", "plugin.json": '{"id": "another client"}'})
    (root / ".codex/one").symlink_to("../team/one")
    (root / ".codex/gone").symlink_to("../team/gone")
    package = host.install(root)
    assert (package.name, [skill.folder for skill in host.skills()]) == (
        "all-skills",
        ["team/one", ".system/two"],
    )
    assert ".codex/gone (1 in all)" in package.notes[-1]


def test_two_skills_with_one_name_stay_addressable_and_apart(host, tmp_path):
    script = 'echo {0} >> "$PLUGIN_DATA/log"; cat "$PLUGIN_DATA/log"'
    for place in ("a/pdf", "b/pdf", "kit/x/pdf", "kit/y/pdf"):
        write_skill(tmp_path / place, {"who.sh": script.format(place)})
    for source in ("a/pdf", "b/pdf", "kit"):
        host.install(tmp_path / source)
    refused = host.run("pdf", "who.sh")
    assert ending(refused) == ("failed", "ambiguous_skill")
    refs = [skill.ref for skill in host.skills()]
    assert [ref in refused.error.hint for ref in refs] == [True] * 4
    printed = [host.run(ref, "who.sh").result().split() for ref in refs]
    assert printed == [[b"a/pdf"], [b"b/pdf"], [b"kit/x/pdf"], [b"kit/x/pdf", b"kit/y/pdf"]]
    assert host.skill("kit/y/pdf").ref == refs[3]


def test_an_update_takes_over_the_name_and_the_data(host, skill):
    script = 'echo {} >> "$PLUGIN_DATA/log"; cat "$PLUGIN_DATA/log"'
    old = skill({"a.sh": script.format("old")})
    host.run("demo", "a.sh")
    skill({"a.sh": script.format("new")})
    assert host.run("demo", "a.sh").result() == b"old\nnew\n"
    assert host.run(old.ref, "a.sh").result() == b"old\nnew\nold\n"
    assert "Did you mean demo?" in host.run("dmeo", "a.sh").error.hint
    host.remove("demo")
    assert (host.skills(), ending(host.run("demo", "a.sh"))) == ([], ("failed", "unknown_skill"))


def test_a_copy_with_the_same_content_is_the_same_package_and_can_update_it(host, tmp_path):
    for place in ("a/demo", "b/demo"):
        host.install(
            write_skill(tmp_path / place, {"a.sh": "echo old"}), requirements=["iniconfig"]
        )
    updated = host.install(write_skill(tmp_path / "b/demo", {"a.sh": "echo new"}))
    assert "was installed with iniconfig, and this one is not" in updated.notes[0]
    assert host.run("demo", "a.sh").result() == b"new\n"


def test_a_model_loads_a_skill_a_part_at_a_time(host, skill):
    package = skill({"references/guide.md": "guide", "assets/logo": b"\xff"})
    listed = [{"name": "demo", "ref": package.ref, "description": "Does demo."}]
    assert host.call("plugbay/skills").value == listed

    def read(**arguments):
        return host.call("plugbay/read_skill", {"skill": "demo"} | arguments)

    resources = ["assets/logo", "references/guide.md"]
    assert read().value == {"instructions": "# Use demo", "resources": resources}
    assert read(resource="./references/guide.md").value == {"text": "guide"}
    assert read(resource="SKILL.md").value == {"text": skill_md("demo")}
    assert ending(read(resource="assets/logo")) == ("failed", "not_text")
    for outside in ("../../../home.db", str(host.key_path), "assets", "a\0"):
        assert ending(read(resource=outside)) == ("failed", "unknown_resource")


@pytest.mark.parametrize(
    ("front", "description"),
    [
        ("x: &a text\ndescription: [*a, *a, *a]", "text"),
        ('description: "\\UFFFFFFFF"', "\\UFFFFFFFF"),
    ],
)
def test_aliases_multiply_no_text_and_a_wild_escape_is_no_crash(tmp_path, front, description):
    (file := tmp_path / "SKILL.md").write_text(f"---\n{front}\n---\n")
    assert skill_files.read(file, tmp_path)[0].description == description


def test_servers_that_no_process_could_be_started_for_are_notes(tmp_path):
    wrong = [{"command": "a\0"}, {"command": "a", "env": {"A=B": ""}}] * 500
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": dict(enumerate(wrong))}))
    assert mcp_config.read(tmp_path, notes := []) == {}
    assert len(notes) == 258
