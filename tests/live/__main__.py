"""A real vision model behind a real server: `make test-live`.

With ITEMS=file it judges rated images too.

It downloads one model of 1 GB. The model is too small to write boxes or checks, so this proves
the protocol and the judge's plain mode, not accuracy on RefCOCO.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2
from huggingface_hub import snapshot_download

from examples.generate.refcoco import objects, write_shard

MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"
PORT = 18_765
ROOT = Path(__file__).parent.parent.parent


def small_copy(folder):
    """Without image splitting, which makes it several times slower on a CPU."""
    model = Path(
        shutil.copytree(snapshot_download(MODEL, ignore_patterns=["onnx/*"]), folder / "model")
    )
    settings = json.loads((path := model / "preprocessor_config.json").read_text())
    path.write_text(
        json.dumps(settings | {"do_image_splitting": False, "size": {"longest_edge": 512}})
    )
    return model


def wait_for(server):
    for _ in range(300):
        assert server.poll() is None, "the server ended"
        try:
            return httpx2.get(f"http://127.0.0.1:{PORT}/health")
        except httpx2.TransportError:
            time.sleep(1)
    raise TimeoutError("the server did not start")


def refeval(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "refeval", *map(str, arguments), "--format", "json"],
        stdout=subprocess.PIPE,
        check=False,
    )
    summary = json.loads(done.stdout)
    print(
        *arguments[:1],
        done.returncode,
        summary["counts"],
        summary["metrics"],
        summary.get("usage"),
        flush=True,
    )
    return summary


def main(program, items=None):
    with tempfile.TemporaryDirectory() as name, (Path(name) / "server.log").open("w") as log:
        folder, model = Path(name), small_copy(Path(name))
        command = [
            program,
            "serve",
            model,
            "--host",
            "127.0.0.1",
            "--port",
            str(PORT),
            "--device",
            "cpu",
            "--dtype",
            "bfloat16",
        ]
        with subprocess.Popen(command, stdout=log, stderr=log) as server:
            try:
                wait_for(server)
                endpoint = [
                    "--model",
                    model,
                    "--api-url",
                    f"http://127.0.0.1:{PORT}/v1",
                    "--concurrency",
                    1,
                    "--timeout",
                    600,
                ]
                write_shard(folder / "data/val-00000-of-00001.parquet", objects(2, (320, 240)))
                for mode in ("bbox", "seg", "bbox_rec"):
                    flags = [
                        "--mode",
                        mode,
                        "--set",
                        f"local_path={folder}",
                        "--generation-config",
                        "max_tokens=24",
                    ]
                    assert (
                        refeval(
                            "eval",
                            *endpoint,
                            "--datasets",
                            "refcoco",
                            *flags,
                            "--out",
                            folder / mode,
                        )["counts"]["failed"]
                        == 0
                    )
                    print(
                        [
                            json.loads(line)["prediction"]
                            for line in (folder / mode / "predictions.jsonl")
                            .read_text()
                            .splitlines()
                        ]
                    )
                plain = [
                    "--mode",
                    "plain",
                    "--generation-config",
                    "max_tokens=4",
                    "--out",
                    folder / "judge",
                ]
                assert refeval(
                    "judge", items or ROOT / "examples/judge/items.jsonl", *endpoint, *plain
                )["counts"]["scored"]
                if items:
                    refeval("agree", folder / "judge/verdicts.jsonl", "--human", "human")
            finally:
                server.terminate()


main(*sys.argv[1:])
