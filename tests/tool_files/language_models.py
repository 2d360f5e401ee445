"""Files for the tools that convert language models and rescore lattices."""

import gzip
import shutil
from pathlib import Path

from nnetkit.io.tables import TableReader
from nnetkit.lattice.files import COMPACT_LATTICE
from nnetkit.lattice.rescoring import add_lm_costs, load_fst_model
from nnetkit.lm.arpa import read_arpa, read_numbered_arpa
from nnetkit.lm.backoff_fst import backoff_fst
from nnetkit.lm.const_arpa import to_const_arpa
from nnetkit.lm.const_arpa_file import read_const_arpa
from nnetkit.lm.scoring import FstModel
from tests.robustness.mutations import Sample
from tests.support.language_models import BOS, EOS, arpa_text, random_ngrams

_DATA = Path(__file__).parents[1] / "lm/data"
_NAMES = {1: "<unk>", 2: "yes", 3: "no", 4: "sí", 12: "#0", BOS: "<s>", EOS: "</s>"}
_SPELLED = arpa_text(random_ngrams(1), _NAMES).encode()

COMMANDS = """\
arpa-to-const-arpa --bos-symbol=13 --eos-symbol=14 lm/model.arpa out
arpa-to-const-arpa --read-symbol-table=lm/words.txt lm/big.arpa.gz out
lattice-lmrescore --lm-scale=-1 ark:lm/lattices.ark lm/G.fst ark:out
lattice-lmrescore-const-arpa ark:lm/lattices.ark lm/G.carpa ark:out
"""


def fill():
    shutil.copytree(_DATA, "lm", dirs_exist_ok=True)
    Path("lm/big.arpa.gz").write_bytes(gzip.compress(_SPELLED))
    table = "".join(f"{name} {number}\n" for number, name in _NAMES.items())
    Path("lm/words.txt").write_text(table, "utf-8")


furnish = fill


def language_models():
    with TableReader(f"ark:{_DATA}/lattices.ark", COMPACT_LATTICE) as reader:
        lattices = [lattice for _, lattice in reader][:2]

    def rescore(model):
        return [add_lm_costs(lattice, model, -1) for lattice in lattices]

    def use_both_forms(model, bos, eos):
        rescore(FstModel(backoff_fst(model, bos, eos), "G"))
        rescore(to_const_arpa(model, bos, eos, max_distance=20))

    def use_spelled(path):
        numbers = {name: number for number, name in _NAMES.items()}
        read_arpa(path, skip_orphans=True)
        use_both_forms(read_arpa(path, numbers, skip_orphans=True)[0], BOS, EOS)

    yield Sample(_SPELLED, use_spelled)
    yield Sample(gzip.compress(_SPELLED, mtime=0), use_spelled)
    yield Sample(
        (_DATA / "model.arpa").read_bytes(),
        lambda path: use_both_forms(read_numbered_arpa(path), BOS, EOS),
    )
    yield Sample((_DATA / "G.carpa").read_bytes(), lambda path: rescore(read_const_arpa(path)))
    yield Sample((_DATA / "G.fst").read_bytes(), lambda path: rescore(load_fst_model(path)))


FUZZ_KINDS = [language_models]
