"""Real ranks, on the CPU and over loopback, match one process at the same global batch."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
from safetensors.torch import load_file

import model_configs
import subwordlab
from pipelines.models.device import OutOfMemoryError, explain_out_of_memory
from pipelines.training import distributed
from pipelines.training.distributed import loopback_interface, start_process_group
from pipelines.training.monitor import Monitor
from tests.support.commands import in_new_process, pool_workers

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="these ranks are for the CPU")
# An odd batch, so that the ranks' shares differ.
OPTIONS = "-t", "bytes", "--size", "nano", "--steps", 12, "--batch-size", 7, "--dropout", 0.1


@pytest.fixture(scope="module")
def matches_one_process(rows, tmp_path_factory):
    out = tmp_path_factory.mktemp("one") / "model"
    single_process = subwordlab.pretrain(
        rows, tokenizer="bytes", out=out, size="nano", batch_size=7, dropout=0.1, steps=12
    )

    def check(result, folder):
        assert (result["processes"], result["tokens"]) == (2, single_process.tokens)
        losses = [point["loss"] for point in result["curve"]]
        assert losses == pytest.approx([point.loss for point in single_process.curve], abs=1e-4)
        weights, expected = (load_file(path / "model.safetensors") for path in (folder, out))
        # The keys' bias changes no output. Its gradient is only rounding, which Adam magnifies.
        for tensors in (weights, expected):
            tensors["transformer.h.0.attn.c_attn.bias"].view(3, -1)[1] = 0
        torch.testing.assert_close(weights, expected, atol=2e-3, rtol=0)

    return check


@pytest.mark.slow
def test_processes_on_one_machine_with_one_lost_on_the_way(
    cli, rows, tmp_path, monkeypatch, matches_one_process
):
    command = "pretrain", rows, "--out", tmp_path, *OPTIONS, "--processes", 2
    cli("--version")  # Any command sets how threads wait.
    check, environment, threads = Monitor._check_loss, dict(os.environ), torch.get_num_threads()

    def kill_the_worker(monitor, loss):
        if monitor.record.step == 5:
            (worker,) = pool_workers()
            worker.kill()
        check(monitor, loss)

    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "_check_loss", kill_the_worker)
        assert (
            "Another training process has stopped" in cli(*command, "--checkpoint-steps", 4).error
        )
    outcome = cli(*command, "--json")
    assert "Resuming from step 4" in outcome.err
    matches_one_process(outcome.json, tmp_path)
    assert (pool_workers(), dict(os.environ), torch.get_num_threads()) == ([], environment, threads)


@pytest.mark.slow
def test_two_machines_of_which_only_the_first_has_the_corpus(rows, tmp_path, matches_one_process):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    config = Path(model_configs.__file__).parent / "accelerate/machines.yaml"
    machines = []
    for rank, corpus in enumerate([rows, "absent.csv"]):
        command = (
            *(sys.executable, "-m", "accelerate.commands.launch", "--config_file", config),
            *(
                "--machine_rank",
                rank,
                "--main_process_ip",
                "127.0.0.1",
                "--main_process_port",
                port,
            ),
            *(
                "-m",
                "pipelines.pretrain",
                corpus,
                "--out",
                tmp_path / str(rank),
                *OPTIONS,
                "--json",
            ),
        )
        loopback = {"GLOO_SOCKET_IFNAME": loopback_interface()}
        machines.append(
            subprocess.Popen(map(str, command), stdout=subprocess.PIPE, env=os.environ | loopback)
        )
    try:
        first, second = (machine.communicate(timeout=240)[0] for machine in machines)
    finally:
        for machine in machines:
            machine.terminate()
    assert [machine.returncode for machine in machines] == [0, 0]
    matches_one_process(json.loads(first), tmp_path / "0")
    assert (second, (tmp_path / "1").exists()) == (b"", False)


@pytest.mark.parametrize("arguments", [["run"], ["pretrain", "-t", "bytes", "--processes", 2]])
def test_what_does_not_go_with_a_launcher_is_refused(rows, tmp_path, arguments):
    outcome = in_new_process(*arguments, rows, "--out", tmp_path / "o", RANK="0", WORLD_SIZE="2")
    assert "does not go with accelerate launch" in outcome.error


def test_the_loopback_interface_is_found_by_its_address(monkeypatch):
    addresses = {"Ethernet": "10.0.0.7", "Loopback Pseudo-Interface 1": "127.0.0.1"}
    windows = {name: [SimpleNamespace(address=address)] for name, address in addresses.items()}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: windows)
    assert loopback_interface() == "Loopback Pseudo-Interface 1"


def test_gpus_without_nccl_use_gloo(monkeypatch, tmp_path):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", loopback_interface())
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: False)
    meeting = (tmp_path / "rendezvous").as_uri()
    with distributed._join_group(rank=0, world_size=1, init_method=meeting):
        assert torch.distributed.get_backend() == "gloo"


def test_running_out_of_memory_under_a_launcher_waits_for_nobody(monkeypatch):
    calls = []
    for name, value in {"RANK": "0", "WORLD_SIZE": "1", "MASTER_PORT": "0"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", loopback_interface())
    monkeypatch.setattr(distributed.ProcessGroup, "broadcast", lambda *_: calls.append("broadcast"))
    monkeypatch.setattr(torch.distributed.ProcessGroup, "abort", lambda _: calls.append("abort"))

    @explain_out_of_memory()
    def step(group):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    with pytest.raises(OutOfMemoryError), distributed.join_launched_group() as group:
        step(group)
    assert calls == ["abort"]


WORKER_TASKS = """
import pathlib, torch
from pipelines.models.device import explain_out_of_memory

def note_leaving(group):
    destroy = torch.distributed.destroy_process_group
    left = pathlib.Path(__file__).with_name("left")
    torch.distributed.destroy_process_group = lambda: (left.touch(), destroy())

@explain_out_of_memory()
def run_out_of_memory(group):
    raise torch.OutOfMemoryError("CUDA out of memory.")
"""


@pytest.mark.slow
def test_workers_leave_with_the_main_process_and_pass_on_a_lack_of_memory(write, monkeypatch):
    monkeypatch.syspath_prepend(folder := write("worker_tasks.py", WORKER_TASKS).parent)
    import worker_tasks as tasks

    destroy, aborted = torch.distributed.destroy_process_group, []

    def destroy_as_nccl_does():
        deadline = time.monotonic() + 60
        while not (aborted or (folder / "left").exists()):
            assert time.monotonic() < deadline, "the main process left alone"
            time.sleep(0.05)
        destroy()

    monkeypatch.setattr(torch.distributed, "destroy_process_group", destroy_as_nccl_does)
    monkeypatch.setattr(torch.distributed.ProcessGroup, "abort", lambda _: aborted.append(True))
    with start_process_group(2) as group:
        group.broadcast(tasks.note_leaving)
    assert (folder / "left").exists()
    aborted.clear()
    with pytest.raises(OutOfMemoryError, match="GPU ran out"), start_process_group(2) as group:
        group.broadcast(tasks.run_out_of_memory)
        torch.distributed.all_reduce(torch.ones(1))
    assert len(aborted) == 2  # Once to free the step that waits, and once on leaving.
