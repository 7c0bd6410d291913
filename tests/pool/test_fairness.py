from support import descendants, ending, eventually, marker

HOLD = """
    def hold(name: str):
        data = os.environ["PLUGIN_DATA"]
        open(f"{data}/{name}.started", "w").close()
        while not (os.path.exists(f"{data}/go") or os.path.exists(f"{data}/{name}.go")):
            time.sleep(0.005)
        return os.getpid()
"""


def started(host):
    return sorted(path.stem for path in host.home.glob("data/*/*/*.started"))


def hold(threads, host, package, name):
    future = threads.submit(host.call, f"{package}/hold", {"name": name}, call_id=name)
    eventually(lambda: host.receipt(name))
    return future


def test_a_slow_package_cannot_fill_the_pool(install, open_host, threads):
    install(HOLD, name="slow")
    install("def ping():\n    return 'pong'", name="quick")
    host = open_host(max_workers=4)
    slow = [hold(threads, host, "slow", f"s{n}") for n in range(12)]
    eventually(lambda: len(started(host)) == 3)
    assert [host.call("quick/ping").value for _ in range(5)] == ["pong"] * 5
    assert len(started(host)) == 3
    assert len(descendants()) == 1 + 2 * 4
    marker(host, "*.started").with_name("go").touch()
    assert len({call.result().result() for call in slow}) == 3


def test_a_freed_worker_goes_to_the_next_package_not_the_longest_queue(install, open_host, threads):
    for name in "ab":
        install(HOLD, name=name)
    host = open_host(max_workers=1)
    calls = [hold(threads, host, name[0], name) for name in ("a1", "a2", "a3", "a4", "b1")]
    for name in ("a1", "a2"):
        eventually(lambda name=name: marker(host, f"{name}.started")).with_suffix(".go").touch()
    eventually(lambda: marker(host, "b1.started"))
    assert started(host) == ["a1", "a2", "b1"]
    assert host.cancel("a3")
    assert ending(calls[2].result()) == ("cancelled", "cancelled")
    for folder in host.home.glob("data/*/*"):
        (folder / "go").touch()
    assert calls[3].result().status == "completed"
    assert "a3" not in started(host)


def test_busy_accounts_do_not_keep_ending_each_others_workers(install, host, threads):
    install("def pid():\n    return os.getpid()")

    def call(number):
        return host.call("pkg/pid", account=f"user{number % 10}").result()

    assert len(set(threads.map(call, range(1000)))) < 200
