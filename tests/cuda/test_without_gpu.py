import os
from pathlib import Path

import pytest

import gristmill as gm
from tests.support import BERT, python

SUITE = Path(__file__).with_name("suite.py")


@pytest.mark.parametrize(
    ("backend", "setting"), [("simulator", "NUMBA_ENABLE_CUDASIM"), ("emulator", "NUMBA_BOUNDSCHECK")]
)
def test_the_gpu_suite_passes_on_the(backend, setting):
    result = python("-m", "pytest", "-q", SUITE, env={**os.environ, "GRISTMILL_GPU": backend, setting: "1"})
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
    assert "Traceback" not in result.stderr and "Unraisable" not in result.stdout


def test_each_thing_that_can_be_missing_is_named():
    program = f"""
import sys
import gristmill as gm

def attempt():
    try:
        gm.Tokenizer.from_pretrained({BERT!r}, device="cuda")
    except gm.GristmillError as error:
        print(error)

sys.modules["numba_cuda"] = None
attempt()
del sys.modules["numba_cuda"]
from numba.cuda.cudadrv import driver, nvvm
driver.driver.is_initialized, nvvm.is_available = True, lambda: False
for problem in driver.DRIVER_NOT_FOUND_MSG, "Call to cuInit results in CUDA_ERROR_NO_DEVICE (100)", "Too old", None:
    driver.driver.initialization_error = problem
    attempt()
"""
    messages = python("-c", program).stdout.splitlines()
    causes = 'pip install ".[cuda]"', "No NVIDIA driver", "finds no GPU", "does not start (Too old)", "NVVM"
    assert [cause in message for cause, message in zip(causes, messages, strict=True)] == [True] * 5, messages


def test_other_models_and_devices_are_refused():
    with pytest.raises(gm.GristmillError, match="The GPU runs WordPiece"):
        gm.Tokenizer.from_pretrained("openai-community/gpt2", device="cuda")
    with pytest.raises(gm.GristmillError, match="device must be"):
        gm.Tokenizer.from_pretrained(BERT, device="mps")
