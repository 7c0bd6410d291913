import pytest

from support import FIXTURES, ending, eventually, marker, output_of, python


@pytest.fixture
def store(host):
    host.install(FIXTURES / "record-store", grant=True)
    return lambda tool, **arguments: host.call(f"record-store/{tool}", arguments).result()


def test_no_update_is_lost_across_threads_and_processes(host, store, threads):
    program = """
        import plugbay
        with plugbay.Host() as host:
            for _ in range(150):
                print(host.call("record-store/increment", {"key": "n"}).result())
    """
    others = [python(program) for _ in range(2)]
    seen = list(threads.map(lambda _: store("increment", key="n"), range(600)))
    seen += [int(line) for other in others for line in output_of(other).split()]
    assert sorted(seen) == list(range(1, 901))


def test_writes_happen_only_with_a_good_receipt(host, install):
    install(
        """
        def write(then: str, call: Call) -> int:
            call.store.put("k", then)
            call.store.get("k")
            if then == "raise":
                raise ValueError
            if then == "crash":
                os._exit(1)
            if then == "hang":
                time.sleep(60)
            return "not an int" if then == "lie" else 1
        def read(call: Call):
            return call.store.get("k")
    """,
        permissions={"store": True},
    )
    host.call("pkg/write", {"then": "fine"}).result()
    for then in ("raise", "crash", "hang", "lie"):
        assert host.call("pkg/write", {"then": then}, timeout=0.3).status == "failed"
        assert host.call("pkg/read").value == "fine"


def test_a_call_sees_its_own_writes(host, install):
    install(
        """
        def edit(call: Call):
            call.store.delete("a/1")
            call.store.put("a/3", None)
            return [call.store.keys("a/"), *(call.store.get(k, "gone") for k in ("a/1", "a/3"))]
        def fill(call: Call):
            for key in ("a/1", "a/2", "b"):
                call.store.put(key, key)
    """,
        permissions={"store": True},
    )
    host.call("pkg/fill")
    assert (
        host.call("pkg/edit").value == host.call("pkg/edit").value == [["a/2", "a/3"], "gone", None]
    )


def test_waiting_for_the_store_is_not_running_time_and_can_be_cancelled(host, install, threads):
    install(
        """
        def hold(call: Call):
            call.store.get("k")
            open(os.environ["PLUGIN_DATA"] + "/held", "w").close()
            while not os.path.exists(os.environ["PLUGIN_DATA"] + "/go"):
                time.sleep(0.005)
        def touch(name: str, call: Call):
            open(os.environ["PLUGIN_DATA"] + "/" + name, "w").close()
            call.store.get("k")
        def nap():
            time.sleep(0.8)
    """,
        permissions={"store": True},
    )
    threads.submit(host.call, "pkg/hold")
    held = eventually(lambda: marker(host, "held"))
    patient, cancelled = (
        threads.submit(host.call, "pkg/touch", {"name": name}, call_id=name, timeout=0.5)
        for name in "ab"
    )
    eventually(lambda: marker(host, "a") and marker(host, "b"))
    host.call("pkg/nap").result()
    host.cancel("b")
    assert ending(cancelled.result()) == ("cancelled", "cancelled")
    held.with_name("go").touch()
    assert patient.result().status == "completed"


def test_each_scope_has_its_own_store_and_it_survives_a_reinstall(host, store):
    store("put", key="k", value="local")
    for scope in ({"track": "cloud"}, {"account": "other"}):
        assert host.call("record-store/list", **scope).result() == []
    host.remove("record-store")
    host.install(FIXTURES / "record-store", grant=True)
    assert store("get", key="k") == "local"
