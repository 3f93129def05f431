"""The choice of a GPU and of a precision. No test needs a GPU: the libraries are told of one."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from pyspark import TaskContext
from pyspark.resource import ResourceInformation

import dat_spark
from dat_spark.frozen.devices import gpu_number, without_gpu
from dat_spark.frozen.specs import as_tagger, load_tagger
from tests.frozen.small_models import WORDS, save_transformer
from tests.services.spark import VARIABLES

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    save_transformer("Bert", tmp_path / "bert")
    return tmp_path / "bert"


@pytest.fixture
def task_with(monkeypatch):
    def start(*addresses):
        resources = {"gpu": ResourceInformation("gpu", list(addresses))} if addresses else {}
        task = SimpleNamespace(resources=lambda: resources)
        monkeypatch.setattr(TaskContext, "_taskContext", task)

    return start


@pytest.mark.parametrize(
    ("addresses", "visible", "number"),
    [
        (["3"], "", 3),
        (["3"], "3", 0),
        (["5", "4"], "4,5", 1),
        (["GPU-b"], "GPU-a,GPU-b", 1),
        ([], "0", None),
    ],
)
def test_a_task_takes_only_its_own_gpu(task_with, monkeypatch, addresses, visible, number):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    task_with(*addresses)
    assert gpu_number() == number


def test_pytorch_moves_the_network_only_when_it_is_called(folder, task_with, monkeypatch):
    moves = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.Tensor, "to", lambda self, *_, **__: self)
    monkeypatch.setattr(transformers.PreTrainedModel, "to", lambda _, to: moves.append(str(to)))
    tagger = load_tagger(str(folder))
    with without_gpu():
        tagger([WORDS])
    assert moves == []
    tagger([WORDS])
    for address in "21":
        task_with(address)
        tagger([WORDS])
    assert moves == ["cuda:0", "cuda:2", "cuda:1"]


def test_onnx_runs_on_the_tasks_gpu_in_large_batches(folder, task_with, monkeypatch):
    runtime = pytest.importorskip("onnxruntime")
    cuda, runs = "CUDAExecutionProvider", []

    class Session(runtime.InferenceSession):
        def __init__(self, graph, options, providers):
            super().__init__(graph, options, providers[-1:])
            self.gpu = providers[0][1]["device_id"] if providers[0][0] == cuda else None

        def get_providers(self):
            return [cuda] * (self.gpu is not None) + super().get_providers()

        def run(self, outputs, inputs):
            runs.append((self.gpu, inputs["input_ids"].size))
            return super().run(outputs, inputs)

    available = [cuda, *runtime.get_available_providers()]
    monkeypatch.setattr(runtime, "get_available_providers", lambda: available)
    monkeypatch.setattr(runtime, "InferenceSession", Session)
    tagger = load_tagger(f"onnx:{folder}")
    with without_gpu():
        expected = tagger([WORDS] * 100)
    assert {gpu for gpu, _ in runs} == {None}
    assert max(size for _, size in runs) <= 256
    runs.clear()
    task_with("1")
    assert tagger([WORDS] * 100) == expected
    ((gpu, size),) = runs
    assert (gpu, size > 256) == (1, True)


def test_a_logged_model_requires_the_onnx_runtime_that_is_installed(
    folder, unchanged, tmp_path, monkeypatch
):
    from dat_spark.tracking.pyfunc import save_pyfunc

    pytest.importorskip("onnxruntime")
    (record := tmp_path / "packages/onnxruntime_gpu-1.99.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: onnxruntime-gpu\nVersion: 1.99\n")
    (record / "top_level.txt").write_text("onnxruntime\n")
    monkeypatch.syspath_prepend(record.parent)
    save_pyfunc(unchanged, tmp_path / "logged", f"onnx:{folder}")
    lines = (tmp_path / "logged/requirements.txt").read_text().split()
    assert [line for line in lines if "onnx" in line] == ["onnxruntime-gpu==1.99"]


@pytest.mark.parametrize("precision", ["half", "bfloat16"])
def test_a_half_precision_checkpoint_runs_in_float_on_a_processor(folder, precision):
    network = transformers.AutoModelForTokenClassification.from_pretrained(folder)
    tokeniser = transformers.AutoTokenizer.from_pretrained(folder)
    getattr(network, precision)().save_pretrained(folder)
    found = [as_tagger(given).answers([WORDS]) for given in (str(folder), (network, tokeniser))]
    assert network.dtype != torch.float32, "the user's own network is left as it was"
    assert found == [as_tagger((network.float(), tokeniser)).answers([WORDS])] * 2


@pytest.mark.slow
def test_spark_hands_out_the_gpus_and_the_driver_takes_none(tmp_path):
    (script := tmp_path / "gpus.sh").write_text(
        """#!/bin/sh\necho '{"name": "gpu", "addresses": ["4", "7"]}'"""
    )
    script.chmod(0o755)
    program = """if True:
        import json, sys, time, dat_spark, pyarrow as pa
        from pyspark import TaskContext
        from dat_spark.frozen.devices import gpu_number

        def logged(texts, log=sys.argv[2]):
            given = (task := TaskContext.get()) and task.resources()["gpu"].addresses
            with open(log, "a") as file:
                print(json.dumps([given, gpu_number()]), file=file)
            time.sleep(0.5)
            return [[] for _ in texts]

        properties = {
            "spark.worker.resource.gpu.discoveryScript": sys.argv[1],
            "spark.worker.resource.gpu.amount": "2",
            "spark.executor.resource.gpu.amount": "2",
            "spark.task.resource.gpu.amount": "1",
        }
        target = pa.table({"text": [f"We met Anna {n} times." for n in range(2000)]})
        dat_spark.learn(
            [["We", "met", "Anna"]], target, tagger=dat_spark.from_texts(logged, batch_size=999),
            master="local-cluster[1,2,1024]", spark_properties=properties,
        )
        assert gpu_number() == 0
    """
    variables = os.environ | VARIABLES | {"PYTHONPATH": dat_spark.__path__[0] + "/.."}
    command = [sys.executable, "-c", program, script, tmp_path / "log"]
    subprocess.run(command, check=True, cwd=tmp_path, env=variables, timeout=300)
    seen = {str(json.loads(line)) for line in (tmp_path / "log").read_text().splitlines()}
    assert seen == {"[None, None]", "[['4'], 4]", "[['7'], 7]"}
