"""The model servers that Gravida is measured against, each from an environment of its own."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from tests.harness import free_port, wait_until

HERE = Path(__file__).parent
REQUIREMENTS = {
    # MLServer's worker pool and its batching do not start on a later uvloop.
    "mlserver": ["mlserver==1.7.1", "mlserver-sklearn==1.7.1", "uvloop==0.21.0"],
    "bentoml": ["bentoml==1.4.40", "scikit-learn", "uvloop", "httptools"],
    "mlflow": ["mlflow==3.19.0", "uvloop", "httptools"],
}


@dataclass
class Peer:
    name: str
    package: str
    command: str
    path: str
    body: Callable
    settings: dict = field(default_factory=dict)
    model_settings: dict = field(default_factory=dict)


def _inference_request(row):
    tensor = {"name": "x", "shape": [1, len(row)], "datatype": "FP64", "data": row}
    return {"inputs": [tensor], "outputs": [{"name": "predict_proba"}]}


_MLSERVER = ("mlserver", "mlserver start .", "/v2/models/risk/infer", _inference_request)
PEERS = [
    Peer("MLServer as installed", *_MLSERVER),
    Peer(
        "MLServer at its fastest",
        *_MLSERVER,
        {"parallel_workers": 0, "debug": False, "metrics_endpoint": None, "gzip_enabled": False},
        {"max_batch_size": 32, "max_batch_time": 0.001},
    ),
    Peer(
        "BentoML",
        "bentoml",
        "bentoml serve bento:Risk --host 127.0.0.1 --port {port}",
        "/predict",
        lambda row: {"rows": [row]},
    ),
    Peer(
        "MLflow",
        "mlflow",
        "mlflow models serve -m mlflow-model --env-manager local --workers 1 --port {port}",
        "/invocations",
        lambda row: {"inputs": [row]},
    ),
]


def _environment(package):
    folder = HERE.parent / f".venv-{package}"
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", *REQUIREMENTS[package]], check=True)
        (folder / "installed").touch()
    return os.environ | {
        "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "DO_NOT_TRACK": "true",
        "BENTOML_DO_NOT_TRACK": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }


@contextmanager
def running(peer, folder):
    """Yields the peer's process and URL, once it answers."""
    folder.mkdir()
    env = _environment(peer.package) | {"BENTOML_HOME": str(folder / "home")}
    port = free_port()
    ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
    model = {"name": "risk", "implementation": "mlserver_sklearn.SKLearnModel"}
    model |= {"parameters": {"uri": "model.joblib"}} | peer.model_settings
    (folder / "settings.json").write_text(json.dumps({"host": "127.0.0.1"} | ports | peer.settings))
    (folder / "model-settings.json").write_text(json.dumps(model))
    shutil.copy(HERE / "bento.py", folder)
    quiet = {"cwd": folder, "env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run(["python", HERE / "model.py", peer.package], check=True, **quiet)
    command = peer.command.format(port=port).split()
    process = subprocess.Popen(command, start_new_session=True, **quiet)
    url = f"http://127.0.0.1:{port}{peer.path}"

    def answers():
        with suppress(httpx.TransportError):
            return httpx.post(url, json=peer.body([0.0] * 6)).is_success
        return False

    try:
        wait_until(answers, 120, peer.name)
        yield process, url
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
