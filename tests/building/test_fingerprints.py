import os
import re
import sys
import textwrap

import pytest

import gristmill as gm
from gristmill.runner.fingerprint import Fingerprinter
from tests.support import python


def fingerprint(code):
    namespace = {"__name__": "__main__"}
    exec(textwrap.dedent(code), namespace)
    fingerprinter = Fingerprinter("map")
    digest = fingerprinter.of(namespace["step"])
    assert fingerprinter.obstacle is None
    return digest


@pytest.mark.parametrize(
    "template",
    [
        "step = lambda row: VALUE",
        "def step(row, k=VALUE): return k",
        "def step(row, *, k=VALUE): return k",
        "K = VALUE\nstep = lambda row: K",
        "K = {'a': [{VALUE}]}\nstep = lambda row: [K for _ in row]",
        "def make(k): return lambda row: k\nstep = make(VALUE)",
        "def helper(): return VALUE\nstep = lambda row: helper()",
        "def even(n): return odd(n)\ndef odd(n): return even(n) + VALUE\nstep = even",
        "import functools\nstep = functools.partial(lambda row, k: k, k=VALUE)",
        "import functools\n@functools.cache\ndef helper(): return VALUE\nstep = lambda row: helper()",
        "import contextlib\n@contextlib.contextmanager\ndef helper(): yield VALUE\nstep = lambda row: helper()",
        "import functools\n@functools.singledispatch\ndef step(x): pass\n@step.register\ndef _(x: int): return VALUE",
        "import re\nP = re.compile('aVALUE')\nstep = lambda row: P.sub('', row)",
        "import re\nstep = re.compile('aVALUE').findall",
        "import numpy as np\nW = np.full(9999, 0.0)\nW[5000] = VALUE\nstep = lambda row: W",
        "import pandas as pd\nT = pd.DataFrame({'a': ['x', 'VALUE']})\nstep = lambda row: T",
        "import torch\nM = torch.nn.Linear(1, 1, False)\nM.weight.data.fill_(VALUE)\nstep = lambda row: M(row)",
        "import numba\n@numba.njit\ndef helper(): return VALUE\nstep = lambda row: helper()",
        "import numpy as np\nhelper = np.vectorize(lambda x: VALUE)\nstep = lambda row: helper(row)",
        "class Step:\n  def __init__(self): self.k = K\n  def __call__(self, row): pass\nK = VALUE\nstep = Step()",
        "class Base:\n  def run(self, row): return VALUE\nclass Child(Base): pass\nstep = Child().run",
        "class C:\n  @property\n  def k(self): return VALUE\nstep = lambda row: C().k",
        "import dataclasses\n@dataclasses.dataclass\nclass C: k: int = VALUE\nstep = lambda row: C()",
        "import enum\nclass E(enum.Enum): A = VALUE\nstep = lambda row: E.A",
        "import collections\nD = collections.defaultdict(lambda: VALUE)\nstep = lambda row: D[row]",
    ],
)
def test_whatever_a_step_reaches_counts(template):
    one, same, two = (fingerprint(template.replace("VALUE", value)) for value in "112")
    assert one == same != two


def test_comments_layout_and_unreached_code_do_not_count():
    plain = "def step(row):\n    return {'a': f(row, 1) if row else 2}"
    dressed = '''
        OTHER = 5

        def step(row):
            """Now with a docstring."""
            # And a comment.
            return {
                "a": f(
                    row, 1
                )
                if row else 2
            }
    '''
    assert fingerprint(plain) == fingerprint(dressed)


def test_an_edited_helper_in_another_module_gives_new_rows_unless_the_version_is_pinned(tmp_path):
    (tmp_path / "job.py").write_text(
        "import sys, gristmill as gm, helpers\n"
        "def step(row): return {'text': helpers.clean(row['text']) * (row['text'] in {'a', 'b', 'c'})}\n"
        "print(gm.from_data(['a']).map(step, version=sys.argv[1] or None).build('out')[0]['text'])\n"
    )

    def run(suffix, version="", hash_seed="1"):
        (tmp_path / "helpers.py").write_text(f"def clean(text): return text + {suffix!r}")
        return python("-B", "job.py", version, cwd=tmp_path, env={**os.environ, "PYTHONHASHSEED": hash_seed})

    assert run("1").stdout == "a1\n"
    assert "reused 1 of 1" in run("1", hash_seed="2").stderr
    changed = run("2")
    assert changed.stdout == "a2\n"
    assert "Step 1, map(step), has changed (in clean)" in changed.stderr
    assert run("2", re.search(r'version="(\w+)"', changed.stderr)[1]).stdout == "a1\n"


def test_what_cannot_be_fingerprinted_asks_for_a_version():
    stream = sys.__stdout__
    with pytest.raises(gm.GristmillError, match=r'`stream`.*version="1"'):
        gm.from_data(["a"]).map(lambda row: {"closed": stream.closed}).build(workers=0)
    assert gm.from_data(["a"]).map(lambda row: {"closed": stream.closed}, version=1).build(workers=0)[0]["text"] == "a"


def test_names_looked_up_at_run_time_ask_for_a_version():
    with pytest.raises(gm.GristmillError, match=r"globals\(\).*version="):
        gm.from_data(["a"]).map(lambda row: globals()[row["text"]]).build(workers=0)
