import os
from pathlib import Path

import psutil
import pytest

from persuadable import Question, Refusal, defend
from persuadable.execute import cluster
from persuadable.store.reader import read_run
from persuadable.study.run import run
from tests.fake import FakeModel, questions


@pytest.fixture(scope="module")
def local_ray():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        ray = pytest.importorskip("ray")
        with cluster.connected(None):
            yield ray


def probes(folder):
    return list(read_run(folder).probes())


def test_a_local_instance_is_on_loopback_and_only_its_actors_have_the_users_home(local_ray):
    assert [node["NodeManagerAddress"] for node in local_ray.nodes()] == ["127.0.0.1"]
    assert local_ray.get(local_ray.remote(lambda: os.path.expanduser("~")).remote()) == os.path.expanduser("~")
    (dashboard,) = [child for child in psutil.Process().children() if "dashboard.py" in " ".join(child.cmdline())]
    assert Path(dashboard.environ()["HOME"], "ray_bootstrap_config.yaml").is_file()


def test_ray_asks_no_metadata_address_given_that_configuration(local_ray, tmp_path, monkeypatch):
    """This fails if a release of Ray stops reading the file that keeps it from asking."""
    from ray._common.usage import usage_lib
    from ray.dashboard.modules.usage_stats import usage_stats_head

    asked = []
    monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", lambda: asked.append(True))
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}\n")
    usage_lib.get_cluster_config_to_report(str(tmp_path / "ray_bootstrap_config.yaml"))
    assert not asked
    assert "~/ray_bootstrap_config.yaml" in Path(usage_stats_head.__file__).read_text()


def test_actors_give_the_results_of_one_process_though_one_is_killed(local_ray, tmp_path, caplog):
    asked = [*questions(6), Question("fatal", "Lyon"), Question("refuse", "Lyon"), Question("close flip@9", "Lyon")]
    model = FakeModel(batch=2, pause=0.02, log=tmp_path / "log", tombstone=tmp_path / "killed")
    settings = {"regimes": True, "max_flip_rate": "1@5"}
    workers = min(2, int(local_ray.cluster_resources()["CPU"]))
    summary = run(asked, tmp_path / "ray", model, ray=True, workers=workers, **settings)
    assert "A Ray worker died" in caplog.text
    assert str(os.getpid()) not in {line.split()[0] for line in (tmp_path / "log").read_text().splitlines()}
    assert summary.models[0].seconds_in_model > 0

    alone = run(asked, tmp_path / "alone", model, **settings)
    assert probes(tmp_path / "ray") == probes(tmp_path / "alone")
    assert summary.models[0].gates == alone.models[0].gates


def test_defend_gives_the_same_on_actors(local_ray):
    settings = {"max_n": 3, "defences": ["cap"], "filter": lambda question, passages: passages[:1]}
    assert defend(questions(4), FakeModel(), ray=True, **settings) == defend(questions(4), FakeModel(), **settings)


def test_a_question_that_kills_every_worker_is_recorded_as_failed(local_ray, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "ATTEMPTS", 2)
    run([Question("fatal", "Lyon"), *questions(1)], tmp_path, FakeModel(), ray=True)
    killer, other = probes(tmp_path)
    assert "died on this 2 times" in killer.failure
    assert other.curve == FakeModel().curve(questions(1)[0], replies=True)


def test_a_refusal_while_loading_comes_back_as_one(local_ray, tmp_path):
    with pytest.raises(Refusal, match=r"^No weights\.$"):
        run(questions(1), tmp_path, FakeModel(weights=None), ray=True)


@pytest.mark.parametrize(
    ("nodes", "count", "device", "expected"),
    [
        ([{"CPU": 8}], None, None, (1, {"num_cpus": 8})),
        ([{"CPU": 8}], 3, None, (3, {"num_cpus": 2})),
        ([{"CPU": 8}, {"CPU": 4}, {}], None, None, (2, {"num_cpus": 4})),
        ([{"CPU": 8, "GPU": 2}, {"CPU": 8, "GPU": 2}], None, None, (4, {"num_gpus": 1, "num_cpus": 0})),
        ([{"CPU": 8, "GPU": 2}, {"CPU": 8, "GPU": 2}], None, "auto", (2, {"num_gpus": 2, "num_cpus": 0})),
        ([{"CPU": 8, "GPU": 2}], None, "cpu", (1, {"num_cpus": 8})),
        ([{"CPU": 8, "GPU": 1, "accelerator_type:M2-Pro": 1}], None, None, (1, {"num_cpus": 8})),
        ([{"CPU": 8, "GPU": 1, "accelerator_type:Apple-Silicon": 1}], 2, None, (2, {"num_cpus": 4})),
        ([{"CPU": 8, "GPU": 1, "accelerator_type:M60": 1}], None, None, (1, {"num_gpus": 1, "num_cpus": 0})),
    ],
)
def test_actors_reserve_a_gpu_where_there_is_one(nodes, count, device, expected):
    assert cluster.resources(nodes, count, device) == expected


@pytest.mark.parametrize("node", [{"CPU": 2}, {"CPU": 8, "GPU": 2}])
def test_more_actors_than_fit_are_refused(node):
    with pytest.raises(Refusal, match="lower --workers"):
        cluster.resources([node], 3, None)
