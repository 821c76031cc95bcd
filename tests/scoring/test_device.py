"""The choice of device. Each GPU here is a mock, which raises what CUDA's torch would."""

import logging

import pytest
import torch
from helpers.toy_scoring import Peak, tone_ladder

from paperlib.cli.main import main
from paperlib.errors import PaperlibError
from paperlib.rulers.base import loading
from paperlib.scoring import workers
from paperlib.scoring.ladder import score_ladder
from paperlib.scoring.workers import Device, find_device

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040). Please update"
OLD_CARD = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors might"


@pytest.fixture
def machine(monkeypatch):
    """Makes this a machine with an NVIDIA driver, where any work on the GPU raises `fault`."""
    ones = torch.ones

    def make(fault=None, built=True, cards=1, **variables):
        def on_a_gpu(*size, device):
            if torch.device(device).type != "cuda":
                return ones(*size, device=device)
            if fault:
                raise RuntimeError(fault)
            return ones(*size)

        for name in ("PAPERLIB_DEVICE", "CUDA_VISIBLE_DEVICES"):
            monkeypatch.delenv(name, raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(workers, "_has_driver", lambda: True)
        monkeypatch.setattr(torch, "ones", on_a_gpu)
        monkeypatch.setattr(torch.version, "cuda", "13.0" if built else None)
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: built and cards > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla V100")
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 0))
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80"])

    return make


def test_a_gpu_that_works_is_used_and_named(machine):
    machine()
    assert find_device() == Device("cuda", "Tesla V100")
    machine(cards=2, PAPERLIB_DEVICE=" CUDA:1")
    assert str(find_device()) == "cuda:1 (Tesla V100)"
    machine(PAPERLIB_DEVICE="cpu")
    assert find_device().name == "cpu"


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({"fault": "Torch not compiled with CUDA enabled", "built": False}, "built without CUDA"),
        ({"fault": OLD_DRIVER, "cards": 0}, "built for CUDA 13.0; update the driver"),
        ({"fault": OLD_CARD}, "Tesla V100 is sm_70, and torch"),
        ({"fault": "No CUDA GPUs are available", "cards": 0, "CUDA_VISIBLE_DEVICES": ""}, "DEVICES=''"),
        ({"fault": "No CUDA GPUs are available", "cards": 0, "CUDA_VISIBLE_DEVICES": "7"}, "DEVICES='7'"),
        ({"fault": "CUDA error: out of memory\nmore", "CUDA_VISIBLE_DEVICES": "0"}, "out of memory"),
    ],
)
def test_a_gpu_that_cannot_be_used_gives_the_cpu_and_the_reason_unless_it_was_asked_for(
    machine, state, reason
):
    machine(**state)
    found = find_device()
    assert found.name == "cpu" and reason in found.note and "\n" not in found.note
    machine(**state, PAPERLIB_DEVICE="cuda")
    with pytest.raises(PaperlibError, match=reason):
        find_device()


@pytest.mark.parametrize("name", ["gpu", "0", "cuda:x", "cuda:0,1", "cuda:3", "meta"])
def test_a_bad_paperlib_device_is_a_clear_error(machine, name, capsys):
    machine("CUDA error: invalid device ordinal", PAPERLIB_DEVICE=name)
    assert main(["doctor"]) == 2
    assert f"PAPERLIB_DEVICE={name} can't be used" in capsys.readouterr().err


def test_doctor_and_scoring_name_the_device(machine, tmp_path, capsys, caplog):
    machine(OLD_CARD)
    line = "Device: cpu (the GPU can't be used: the Tesla V100 is sm_70"
    assert main(["doctor"]) == 0
    assert line in capsys.readouterr().out
    with caplog.at_level(logging.INFO, "paperlib"):
        score_ladder(tone_ladder(tmp_path, 1), [Peak(tmp_path / "diary")], workers=1)
    assert caplog.text.count(line) == 1


class Crowded(Peak):
    """Gives 1 on a GPU and 2 on the CPU. The GPU lacks room for its model, or for a clip over `most`."""

    def __init__(self, diary, most):
        super().__init__(diary)
        self.most = most

    def load(self, device):
        self.device = device
        with loading("the model", "Reinstall it."):
            if device == "cuda" and not self.most:
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    def measure(self, clip, context):
        if self.device == "cuda" and clip.wave.max() > self.most:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate(handle)")
        return 1.0 if self.device == "cuda" else 2.0


@pytest.mark.parametrize(("most", "expected"), [(0.4, [1, 1, 2, 2, 1]), (0, [2] * 5)])
def test_a_gpu_out_of_memory_costs_no_clip(tmp_path, monkeypatch, most, expected):
    monkeypatch.setattr(workers, "choose_device", lambda: "cuda")
    monkeypatch.setattr(workers, "default_workers", lambda *_: 1)
    scores = score_ladder(tone_ladder(tmp_path, 1), [Crowded(tmp_path / "diary", most)])
    assert scores["ra_peak"].tolist() == expected and (scores["error"] == "").all()


def test_a_ruler_that_ran_out_of_memory_on_its_own_device_tries_again_at_the_end(tmp_path):
    class Busy(Peak):
        def measure(self, clip, context):
            peak = super().measure(clip, context)
            if len(self.events("measure")) <= 2:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return peak

    scores = score_ladder(tone_ladder(tmp_path, 1), [busy := Busy(tmp_path / "diary")], workers=1)
    assert scores["ra_peak"].notna().all() and len(busy.events("measure")) == 7
