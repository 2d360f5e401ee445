import pytest

from nnetkit.recipe import driver
from tests.support.tones import write_task


@pytest.fixture(autouse=True)
def no_curves(monkeypatch):
    monkeypatch.setattr(driver, "draw_curves", lambda runs, path: None)


@pytest.fixture(scope="session")
def featured(tmp_path_factory):
    """The tone task with a feats.scp, so that most runs need start no process."""
    from nnetkit.cli.main import run

    folder = tmp_path_factory.mktemp("tones")
    write_task(folder)
    words = [f"--config={folder}/fbank.conf", f"scp:{folder}/data/wav.scp"]
    output = f"ark,scp:{folder}/feats.ark,{folder}/data/feats.scp"
    assert run("compute-fbank-feats", [*words, output]) == 0
    return folder


@pytest.fixture
def task(featured, tmp_path):
    """Its text files in tmp_path, where a test may change them."""
    for path in featured.rglob("*"):
        if path.is_file() and path.suffix not in (".wav", ".ark"):
            copy = tmp_path / path.relative_to(featured)
            copy.parent.mkdir(exist_ok=True)
            copy.write_bytes(path.read_bytes())
    return tmp_path


@pytest.fixture
def existing():
    """The options that train on the task's feats.scp."""
    return ["--features.type=existing", "--features.config=", "--augment.gain=0"]


@pytest.fixture
def train(task, tool, existing):
    def call(exp, *options, code=0):
        words = [*existing, *options, "task.yaml", "data", exp]
        return tool("nnet-train-recipe", *words, code=code).stderr

    return call
