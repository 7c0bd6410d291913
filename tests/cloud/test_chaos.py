from chaos import chaos


def test_runs_finish_while_servers_and_devices_are_killed(tmp_path, postgres):
    endings, blows = chaos(tmp_path, postgres, runs=60, seed=1)
    assert endings["completed"] > 60
    assert blows["server"] and blows["device"]
