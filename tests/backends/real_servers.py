"""A real Ollama and a real llama-server on the loopback address, both serving one small model from local files."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from huggingface_hub import snapshot_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAME = "smollm2"
WINDOW = 1024  # tokens
THREADS = os.environ.get("OMP_NUM_THREADS", "2")
_SLOTS = 4
_PATIENCE = 120  # seconds


@contextmanager
def both(folder):
    """The two endpoints by name. Both read one GGUF file, which is made from the model's folder."""
    programs = Path(os.environ.get("PERSUADABLE_SERVERS", ".servers")).absolute()
    ollama, llama = programs / "ollama/bin/ollama", programs / "llama.cpp/bin/llama-server"
    ports = {"ollama": _free_port(), "llama.cpp": _free_port()}
    environment = {
        "PATH": os.environ["PATH"],
        "OMP_NUM_THREADS": THREADS,
        "HOME": str(folder),
        "OLLAMA_HOST": f"127.0.0.1:{ports['ollama']}",
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": str(WINDOW),
    }
    # Ollama does not follow the links of the hub's cache.
    shutil.copytree(snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors", "*.txt"]), folder / "model")

    def create(name, source):
        # Ollama's default penalty on repeated tokens would change the greedy replies.
        (folder / "Modelfile").write_text(
            f"FROM {source}\nPARAMETER repeat_penalty 1\nPARAMETER num_thread {THREADS}\n"
        )
        subprocess.run([ollama, "create", name], cwd=folder, env=environment, check=True, capture_output=True)

    with _running([ollama, "serve"], environment, ports["ollama"], folder / "ollama.log"):
        create("converted", folder / "model")
        converted = max((folder / ".ollama/models/blobs").iterdir(), key=lambda each: each.stat().st_size)
        # Ollama does not know this model's way of splitting text, and conda-forge's llama.cpp is slow on 16 bits.
        weights, splitting = folder / f"{NAME}.gguf", ["--override-kv", "tokenizer.ggml.pre=str:smollm"]
        rewrite = [llama.with_name("llama-quantize"), *splitting, converted, weights, "F32"]
        subprocess.run(rewrite, check=True, capture_output=True)
        create(NAME, weights)
        command = [llama, "-m", weights, "--alias", NAME, "--offline", "--no-webui", "-t", THREADS, "-np", _SLOTS]
        command += ["-c", _SLOTS * WINDOW, "--host", "127.0.0.1", "--port", ports["llama.cpp"]]
        with _running(command, environment, ports["llama.cpp"], folder / "llama.log"):
            yield {name: f"http://127.0.0.1:{port}/v1" for name, port in ports.items()}


@contextmanager
def _running(command, environment, port, log):
    with (
        log.open("w") as file,
        subprocess.Popen(map(str, command), env=environment, stdout=file, stderr=file) as server,
    ):
        try:
            deadline = time.monotonic() + _PATIENCE
            while not _listens(port):
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(5)
            server.kill()


def _listens(port):
    with socket.socket() as attempt:
        return attempt.connect_ex(("127.0.0.1", port)) == 0


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]
