"""A tiny speech task: each of three words is a tone of its own pitch."""

import numpy as np

from tests.support import audio_files

RATE = 8000
PITCHES = {"low": 400, "mid": 1200, "high": 2600}

NETWORK = """input name=input dim=$feat_dim
batchnorm-component name=norm
relu-batchnorm-dropout-layer name=first dim=16 input=Append(-1,0,1) dropout-proportion=0
tdnnf-layer name=second dim=16 bottleneck-dim=8 time-stride=3
output-layer name=output dim=$num_units
"""
CHAIN_NETWORK = NETWORK.replace("$num_units", "$num_units include-log-softmax=false") + (
    "output-layer name=output-xent input=second dim=$num_units\n"
)
LEXICON = "low L OW\nmid M IH D\nhigh HH AY\n"
EXPERIMENT = """network: net.xconfig
units: words
features:
  config: fbank.conf
train:
  epochs: 3
  minibatch-frames: 320
  join-frames: 80
  initial-rate: 0.02
  final-rate: 0.01
  dropout-schedule: 0,0.1,0
  average-epochs: 2
  valid-share: 0.2
  iteration-minibatches: 3
augment:
  stretch: 0.1
  gain: 3
"""


def tone(pitch, rng):
    gap = np.zeros(int(rng.integers(300, 500)))
    sound = 5000 * np.sin(2 * np.pi * pitch / RATE * np.arange(int(rng.integers(600, 900))))
    samples = np.concatenate([gap, sound, gap])
    return samples + rng.normal(0, 100, len(samples))


def write_wav(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    audio_files.write_wav(path, samples.astype(np.int16), RATE)


def write_task(folder, pitches=PITCHES, count=60):
    """`folder`/data is a data folder, and `folder`/task.yaml an experiment for it."""
    rng, data = np.random.default_rng(0), folder / "data"
    tables = {"wav.scp": "", "text": "", "utt2spk": ""}
    for number in range(count):
        key, words = f"u{number:02}", rng.choice(list(pitches), rng.integers(1, 3))
        write_wav(data / f"{key}.wav", np.concatenate([tone(pitches[w], rng) for w in words]))
        for name, value in zip(tables, (data / f"{key}.wav", " ".join(words), f"s{number % 2}")):
            tables[name] += f"{key} {value}\n"
    for name, text in tables.items():
        (data / name).write_text(text)
    (folder / "fbank.conf").write_text("--sample-frequency=8000\n--num-mel-bins=8\n")
    (folder / "net.xconfig").write_text(NETWORK)
    (folder / "task.yaml").write_text(EXPERIMENT)
