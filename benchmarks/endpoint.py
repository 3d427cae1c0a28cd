"""How much of an endpoint's capacity `eval` uses.

The server answers in 200 ms, and 32 requests are in flight.
"""

import asyncio
import json
import re
import socket
from argparse import Namespace
from multiprocessing import Process
from pathlib import Path

from benchmarks.timing import REFEVAL, aside, time_once, verdict

LATENCY, IN_FLIGHT, REQUESTS = 0.2, 32, 4000
LEAST_SHARE, MOST_MEGABYTES = 0.9, 400
BODY = json.dumps(
    {"choices": [{"message": {"content": "[0.1, 0.2, 0.3, 0.4]"}, "finish_reason": "stop"}]}
).encode()


def serve(listener: socket.socket) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0]))
                await asyncio.sleep(LATENCY)
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(BODY), BODY))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def main() -> None:
        await (await asyncio.start_server(answer, sock=listener, limit=1 << 20)).serve_forever()

    asyncio.run(main())


def write_data(folder: Path) -> None:
    """640 x 480, with enough grain to weigh what a COCO photograph does."""
    import io

    import numpy as np
    from PIL import Image

    from examples.generate.refcoco import objects, write_shard

    grain = np.random.default_rng(0).integers(0, 256, (120, 160, 3), dtype=np.uint8)
    Image.fromarray(grain).resize((640, 480), Image.Resampling.BICUBIC).save(
        file := io.BytesIO(), "JPEG", quality=88
    )
    write_shard(
        folder / "data/val-00000-of-00001.parquet", objects(REQUESTS, (640, 480)), file.getvalue()
    )


def run(folder: Path, arguments: Namespace) -> None:
    aside(write_data, folder)
    with socket.create_server(("127.0.0.1", 0), backlog=128) as listener:
        server = Process(target=serve, args=(listener,), daemon=True)
        server.start()
        command = [
            REFEVAL,
            "eval",
            "--model",
            "m",
            "--api-url",
            f"http://127.0.0.1:{listener.getsockname()[1]}/v1",
        ]
        command += [
            "--datasets",
            "refcoco",
            "--set",
            f"local_path={folder}",
            "--concurrency",
            str(IN_FLIGHT),
        ]
        for mode, limit in (("bbox", REQUESTS), ("bbox_rec", REQUESTS // 2)):
            timing = time_once(
                [
                    *command,
                    "--mode",
                    mode,
                    "--limit",
                    str(limit),
                    "--out",
                    folder / mode,
                    "--format",
                    "json",
                ]
            )
            assert json.loads(timing.output)["usage"]["requests"] == REQUESTS
            share = REQUESTS / timing.seconds / (IN_FLIGHT / LATENCY)
            print(
                f"endpoint, {mode}: {REQUESTS / timing.seconds:.0f} requests a second in "
                f"{timing.megabytes:.0f} MB, {share:.0%} of what is possible (at least "
                f"{LEAST_SHARE:.0%}, in {MOST_MEGABYTES} MB: "
                f"{verdict(share >= LEAST_SHARE and timing.megabytes <= MOST_MEGABYTES)})"
            )
        server.terminate()
