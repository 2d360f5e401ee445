"""A program written for Vosk, which vosk_twin.py runs on both sides. It prints JSON.

vosk_program.py MODULE MODEL_DIR RAW_AUDIO streams COUNT SECONDS
vosk_program.py MODULE MODEL_DIR RAW_AUDIO long HOURS
    vosk_program.py MODULE MODEL_DIR RAW_AUDIO phrases JSON_FILE
"""

import importlib
import json
import resource
import sys
import time
from pathlib import Path

RATE = 16000
BYTES_PER_SECOND = 2 * RATE
PUSH = BYTES_PER_SECOND // 4
SILENCE_SECONDS = 60


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def push(recognizer, data: bytes) -> list[dict]:
    """The words of an utterance, if one has ended."""
    if recognizer.AcceptWaveform(data):
        return json.loads(recognizer.Result()).get("result", [])
    json.loads(recognizer.PartialResult())
    return []


def final_words(recognizer) -> list[dict]:
    return json.loads(recognizer.FinalResult()).get("result", [])


def run_streams(new_recognizer, audio: bytes, count: int, seconds: float) -> dict:
    """The streams take turns, each with its own part of the audio."""
    recognizers, words = [new_recognizer() for _ in range(count)], []
    starts = [len(audio) // PUSH * number // count * PUSH for number in range(count)]
    started = time.process_time()
    for offset in range(0, int(seconds * BYTES_PER_SECOND), PUSH):
        for recognizer, start in zip(recognizers, starts):
            words += push(recognizer, audio[start + offset : start + offset + PUSH])
    for recognizer in recognizers:
        words += final_words(recognizer)
    return {"cpu": time.process_time() - started, "text": " ".join(x["word"] for x in words)}


def run_long(recognizer, audio: bytes, hours: float) -> dict:
    """Rounds of the audio and a silence. Each round's times count from its own start."""
    audio += bytes(SILENCE_SECONDS * BYTES_PER_SECOND)
    seconds, rounds = len(audio) / BYTES_PER_SECOND, []
    for number in range(max(round(hours * 3600 / seconds), 2)):
        pushes = (audio[start : start + PUSH] for start in range(0, len(audio), PUSH))
        words = [word for data in pushes for word in push(recognizer, data)]
        timed = [(word["word"], word["start"] - number * seconds) for word in words]
        rounds.append({"words": timed, "megabytes": peak_megabytes()})
    return {"rounds": rounds, "seconds": seconds * len(rounds)}


def main(module: str, folder: str, audio_file: str, job: str, *details: str) -> None:
    audio = Path(audio_file).read_bytes()
    started = time.process_time()
    vosk = importlib.import_module(module)
    vosk.SetLogLevel(-1)
    model = vosk.Model(folder)

    def new_recognizer():
        recognizer = vosk.KaldiRecognizer(model, RATE)
        recognizer.SetWords(True)
        return recognizer

    push(new_recognizer(), bytes(BYTES_PER_SECOND))  # so that nothing is left to load on demand
    report = {"load": time.process_time() - started}
    if job == "long":
        report |= run_long(new_recognizer(), audio, float(details[0]))
    elif job == "phrases":
        phrases, started = Path(details[0]).read_text(), time.process_time()
        vosk.KaldiRecognizer(model, RATE, phrases)
        report["cpu"] = time.process_time() - started
    else:
        report |= run_streams(new_recognizer, audio, int(details[0]), float(details[1]))
    print(json.dumps(report | {"megabytes": peak_megabytes()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
