#!/usr/bin/env python3
"""Finds how many live streams nnet-serve and vosk-server each hold on one core. It needs Linux.

First both get the same audio as fast as they answer, which gives their CPU time. Then callers
speak in real time, in trials that look for the most with which 99% of the answers come in time.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import timing
from websockets.asyncio.client import connect

from nnetkit.asr.recordings import pieces_of_file

RATE = 16000
MESSAGE_SECONDS = 0.25
JOINING_SECONDS = 2.0  # over which the callers start, so that their messages do not come in step
CALLERS_FOR_CPU_TIME = 8
FEWER = 0.8  # from one trial to the next


class Server(NamedTuple):
    name: str
    port: int
    pid: int

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024


@contextmanager
def running(name: str, words: list[str], core: int) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {
        "VOSK_SERVER_INTERFACE": "127.0.0.1",
        "VOSK_SERVER_PORT": str(port),
        "OPENBLAS_NUM_THREADS": "1",
    }
    words = ["taskset", "-c", str(core), *(word.replace("{port}", str(port)) for word in words)]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(words, env=environment, stderr=log) as process,
    ):
        try:
            while not is_listening(port):
                if process.poll() is not None:
                    log.seek(0)
                    sys.exit(f"ERROR (benchmark) {name} has ended:\n{log.read()[-2000:]}")
                time.sleep(0.1)
            yield Server(name, port, process.pid)
        finally:
            process.terminate()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def speech_of(caller: int, files: list[Path], seconds: float) -> bytes:
    """Files that follow each other in the list, from a place that is the caller's own."""
    number, samples = np.random.default_rng(caller).integers(len(files)), []
    while sum(map(len, samples)) < seconds * RATE:
        path = files[number % len(files)]
        for wave in pieces_of_file(str(path)):
            if wave.rate != RATE:
                sys.exit(f"ERROR (benchmark) {path} is not at {RATE} Hz")
            samples.append(wave.samples[0])
        number += 1
    return np.concatenate(samples)[: round(seconds * RATE)].astype("<i2").tobytes()


async def call(port: int, speech: bytes, start: float | None) -> tuple[list[float], int]:
    """Each answer's delay from when its audio had been spoken, and the number of words.

    Without `start`, a message is due as soon as the one before has its answer.
    """
    size = 2 * round(MESSAGE_SECONDS * RATE)
    messages = [*(speech[at : at + size] for at in range(0, len(speech), size)), '{"eof" : 1}']
    delays, words = [], 0
    async with connect(f"ws://127.0.0.1:{port}", compression=None, proxy=None) as server:
        await server.send(json.dumps({"config": {"sample_rate": RATE}}))
        for number, message in enumerate(messages, 1):
            due = time.monotonic() if start is None else start + number * MESSAGE_SECONDS
            await asyncio.sleep(due - time.monotonic())
            await server.send(message)
            words += len(json.loads(await server.recv()).get("text", "").split())
            delays.append(time.monotonic() - due)
    return delays, words


def trial(server: Server, speeches: list[bytes], is_live: bool) -> tuple[float, float]:
    """Prints a line. Gives the seconds of audio done in a second, and the 99th percentile."""

    async def all_calls() -> list[tuple[list[float], int]]:
        offsets = np.random.default_rng(0).uniform(0, JOINING_SECONDS, len(speeches))
        starts = [time.monotonic() + offset if is_live else None for offset in offsets]
        return await asyncio.gather(*map(call, [server.port] * len(speeches), speeches, starts))

    cpu_before, time_before = server.cpu_seconds(), time.monotonic()
    delays, words = zip(*asyncio.run(all_calls()), strict=True)
    audio = sum(map(len, speeches)) / 2 / RATE
    cpu, elapsed = server.cpu_seconds() - cpu_before, time.monotonic() - time_before
    median, worst = np.percentile(np.concatenate(delays), [50, 99])
    pace = f"delay {median:.3f} s, 99% within {worst:.3f} s" if is_live else "unpaced"
    print(
        f"{server.name}: {len(speeches)} streams, {pace}; {cpu / audio:.4f} CPU s per s of audio; "
        f"{cpu / elapsed:.0%} of the core; "
        f"{sum(words)} words; peak {server.megabytes():.0f} MB; load {os.getloadavg()[0]:.1f}",
        flush=True,
    )
    return audio / elapsed, worst


def streams_held(server: Server, files: list[Path], options: argparse.Namespace) -> int:
    def speeches(callers: int) -> list[bytes]:
        return [speech_of(caller, files, options.seconds) for caller in range(callers)]

    asyncio.run(call(server.port, speech_of(1 << 20, files, 3), None))  # a first call is slower
    speed, _ = trial(server, speeches(CALLERS_FOR_CPU_TIME), is_live=False)
    callers = max(int(speed), 1)  # these would fill the core
    if trial(server, speeches(callers), is_live=True)[1] <= options.delay:
        while True:
            more = max(round(callers / FEWER), callers + 1)
            if trial(server, speeches(more), is_live=True)[1] > options.delay:
                return callers
            callers = more
    while callers := min(round(callers * FEWER), callers - 1):
        if trial(server, speeches(callers), is_live=True)[1] <= options.delay:
            break
    return callers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a Vosk model's folder")
    parser.add_argument("speech", type=Path, help="a folder with WAV or FLAC files at 16 kHz")
    parser.add_argument("--vosk-server", help="its command, such as 'python asr_server.py'")
    parser.add_argument("--seconds", type=float, default=20, help="that each caller speaks")
    parser.add_argument("--delay", type=float, default=0.5, help="seconds that an answer may take")
    options = parser.parse_args()
    files = sorted(path for path in options.speech.rglob("*") if path.suffix in (".wav", ".flac"))
    if not files:
        sys.exit(f"ERROR (benchmark) there is no WAV or FLAC file in {options.speech}")

    *other_cores, core = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, other_cores or [core])
    ours = [sys.executable, "-m", "nnetkit", "nnet-serve", "--port={port}", "--max-connections=800"]
    commands = {"nnet-serve": ours}
    if options.vosk_server:
        commands["vosk-server"] = shlex.split(options.vosk_server)
    print(f"{timing.cpu_name()}; one core, {options.seconds:g} s for each caller")
    for name, words in commands.items():
        with running(name, [*words, options.model], core) as server:
            print(f"{name} holds {streams_held(server, files, options)} streams", flush=True)


if __name__ == "__main__":
    main()
