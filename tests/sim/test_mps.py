"""MPS, with the traps that the real one has."""

import os
import signal

import pytest

from .machine import CONTEXT_MIB, IN_USE, SERVER_MIB, end, last_words, next_report, run, wait_for

L4_MIB, L4_RESERVE_MIB = 23034, 470
ONE_GIB = {"MPS_PINNED_DEVICE_MEM_LIMIT": "0=1G"}


def holders(machine, kind):
    return [client for client in machine.card()["clients"] if client["kind"] == kind]


def test_a_client_that_cannot_reach_the_daemon_runs_with_no_limit(machine):
    machine.create("l4")
    assert machine.tell_mps("get_server_list", check=False) == "Cannot find MPS control daemon process"
    report = machine.probe("alloc", 20000, **ONE_GIB)
    assert (report["status"], report["mps"]) == (0, False)

    machine.start_mps()
    assert machine.room(**ONE_GIB) == 1024
    assert (
        machine.room(**ONE_GIB, MPS_PIPE_DIRECTORY=str(machine.folder))
        == L4_MIB - L4_RESERVE_MIB - SERVER_MIB
    )


def test_limits_are_per_process_and_the_environment_can_only_lower_them(machine):
    machine.create("l4")
    machine.start_mps()
    machine.tell_mps("set_default_device_pinned_mem_limit 0 4G", "set_default_active_thread_percentage 50")
    assert machine.tell_mps("get_server_list", "get_default_active_thread_percentage") == "50.0"

    most = 4096 - CONTEXT_MIB
    clients = [machine.hold(most), machine.hold(most)]
    assert machine.probe("alloc", most + 1)["status"] == 3
    assert [machine.room(MPS_PINNED_DEVICE_MEM_LIMIT=f"0={size}") for size in ("512M", "8G")] == [512, 4096]
    devices = [machine.probe(MPS_ACTIVE_THREAD_PERCENTAGE=percent)["devices"][0] for percent in ("25", "75")]
    assert [(each["multiprocessors"], each["memory_mib"]) for each in devices] == [(14, L4_MIB), (29, L4_MIB)]

    shown = [(c["pid"], c["memory_limit_mib"], c["compute_percent"]) for c in holders(machine, "mps-client")]
    assert shown == [(client.pid, 4096, 50) for client in clients]
    nvml, server = machine.nvml().open(), int(machine.tell_mps("get_server_list"))
    assert nvml.processes("Compute", nvml.card()) == {server: SERVER_MIB}
    assert nvml.processes("MPSCompute", nvml.card()) == {client.pid: 4096 for client in clients}


def test_limits_by_uuid_and_late_defaults_are_accepted_and_do_nothing(machine):
    machine.create("l4")
    (uuid,) = machine.uuids()
    machine.start_mps()
    machine.tell_mps(f"set_default_device_pinned_mem_limit {uuid} 1024M")
    assert machine.tell_mps(f"get_default_device_pinned_mem_limit {uuid}") == "1024M"
    assert machine.room(MPS_PINNED_DEVICE_MEM_LIMIT=f"{uuid}=1G") == L4_MIB - L4_RESERVE_MIB - SERVER_MIB

    machine.tell_mps("set_default_device_pinned_mem_limit 0 1G")
    assert machine.room() == L4_MIB - L4_RESERVE_MIB - SERVER_MIB
    machine.tell_mps(f"set_device_pinned_mem_limit {machine.tell_mps('get_server_list')} 0 2G")
    assert machine.room() == 2048


def test_a_client_sees_only_the_daemons_devices_and_needs_its_shared_memory(machine):
    machine.create("l4:2")
    second = machine.uuids()[1]
    machine.start_mps(VISIBLE_DEVICES=second)
    both = machine.container("nvidia0", "nvidia1")
    assert both.sees() == both.sees(VISIBLE_DEVICES="0") == [second]
    assert both.room(**ONE_GIB) == 1024
    assert machine.container("nvidia0").error() == "CUDA_ERROR_NO_DEVICE"
    assert machine.container("nvidia1", share_shm=False).error() == "CUDA_ERROR_MPS_CONNECTION_FAILED"


def test_another_user_waits_for_the_servers_clients_to_leave(machine):
    machine.create("l4")
    machine.start_mps()
    first, other = machine.container("nvidia0", user=1000).hold(), machine.container("nvidia0", user=2000)
    server = machine.tell_mps("get_server_list")
    second = other.spawn(*other.command, "hold", 0)
    wait_for(lambda: f"Client {second.pid} of user 2000 asks" in (machine.folder / "control.log").read_text())
    assert machine.tell_mps(f"get_client_list {server}") == str(first.pid)

    end(first)
    assert next_report(second)["mps"]
    assert machine.tell_mps("get_server_list") != server


def test_a_multiuser_server_takes_users_together(machine):
    machine.create("l4")
    machine.start_mps("-M")
    pids = [machine.container("nvidia0", user=user).hold().pid for user in (1000, 2000)]
    assert [client["pid"] for client in holders(machine, "mps-client")] == pids


def test_exclusive_mode_admits_the_server_or_a_stranger_and_not_both(machine):
    machine.create("l4")
    machine.smi("-c", "EXCLUSIVE_PROCESS")
    stranger = machine.hold()
    machine.start_mps()
    assert machine.error() == "CUDA_ERROR_MPS_CONNECTION_FAILED"
    end(stranger)
    machine.hold()
    machine.hold()
    assert (
        machine.error("alloc", 1, MPS_PIPE_DIRECTORY=str(machine.folder)) == "CUDA_ERROR_DEVICE_UNAVAILABLE"
    )


def test_a_server_in_a_slice_keeps_it_busy_and_takes_fewer_clients(machine):
    machine.create("h100-80gb", "--mig", "on")
    uuid = machine.cut("1g.10gb,1g.10gb")[1]
    machine.start_mps(VISIBLE_DEVICES=uuid)
    assert [daemon["device"] for daemon in machine.show()["mps_daemons"]] == machine.sees() == [uuid]
    assert machine.room() == 9984 - SERVER_MIB
    assert machine.smi("mig", "-dci", check=False).returncode == IN_USE

    clients = [machine.hold() for _ in range(48 // 7)]
    assert machine.error("alloc", 1) == "CUDA_ERROR_MPS_MAX_CLIENTS_REACHED"
    machine.tell_mps("quit")
    assert machine.error() == "CUDA_ERROR_MPS_CONNECTION_FAILED"
    for client in clients:
        end(client)
    wait_for(lambda: not machine.show()["mps_daemons"])
    machine.smi("mig", "-dci")


def test_a_server_outlives_its_daemon_and_its_clients_do_not_outlive_it(machine):
    machine.create("l4")
    machine.start_mps()
    program = machine.root / "usr/bin/nvidia-cuda-mps-control"
    assert "already running" in run(program, "-d", env=machine.env({}), check=False).stderr
    client = machine.hold()
    os.kill(machine.show()["mps_daemons"][0]["pid"], signal.SIGKILL)
    wait_for(lambda: not machine.show()["mps_daemons"])
    assert machine.probe()["devices"][0]["mps"] is False

    (server,) = holders(machine, "mps-server")
    os.kill(server["pid"], signal.SIGKILL)
    assert last_words(client) == "CUDA_ERROR_MPS_RPC_FAILURE"
    machine.start_mps()
    assert machine.probe()["devices"][0]["mps"] is True
    machine.sim("reboot")
    wait_for(lambda: not machine.show()["mps_daemons"])


def test_a_fault_reaches_every_client_and_termination_only_one(machine):
    machine.create("l4")
    machine.start_mps()
    first, second, stopped = (machine.hold() for _ in range(3))
    server = machine.tell_mps("get_server_list")
    assert machine.tell_mps(f"terminate_client {server} {first.pid}") == "0"
    assert last_words(first) == "CUDA_ERROR_MPS_CLIENT_TERMINATED"

    stopped.send_signal(signal.SIGSTOP)
    machine.sim("fault", "xid", 0, 31)
    assert last_words(second) == "CUDA_ERROR_LAUNCH_FAILED"
    assert machine.tell_mps(f"get_server_status {server}") == "FAULT"
    assert machine.error() == "CUDA_ERROR_MPS_SERVER_NOT_READY"
    stopped.send_signal(signal.SIGCONT)
    assert last_words(stopped) == "CUDA_ERROR_LAUNCH_FAILED"
    assert machine.error("alloc", 1) == "none"


def test_a_daemon_with_too_long_a_socket_path_seems_to_start_and_exits(machine):
    machine.create("l4")
    machine.start_mps(MPS_PIPE_DIRECTORY=str(machine.folder / ("x" * 100)))
    wait_for(lambda: not machine.show()["mps_daemons"])
    assert "Cannot listen" in (machine.folder / "control.log").read_text()


@pytest.mark.parametrize(
    ("driver", "option", "complaint"),
    [
        ("535.261.03", "-M", "Cannot find MPS control daemon process"),
        ("550.163.01", "-multiuser-server", "Cannot find MPS control daemon process"),
        ("555.58.02", "-M", "CUDA MPS Control for Linux"),
    ],
)
def test_older_drivers_reject_the_options_for_all_users(machine, driver, option, complaint):
    machine.create("l4", "--driver-version", driver)
    program = machine.root / "usr/bin/nvidia-cuda-mps-control"
    result = run(program, "-f", option, env=machine.env({}), check=False)
    assert result.returncode == 1 and complaint in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("driver", "status"), [("535.261.03", "Unknown command"), ("550.163.01", "INITIALIZING")]
)
def test_a_server_that_cannot_start_is_listed_until_it_has_failed(machine, driver, status):
    machine.create("l4", "--driver-version", driver)
    machine.start_mps()
    machine.sim("fault", "hang", "nvidia-cuda-mps-server")
    server = machine.tell_mps("start_server -uid 0", "get_server_list")
    assert status in machine.tell_mps(f"get_server_status {server}")

    os.kill(int(server), signal.SIGKILL)
    wait_for(lambda: not machine.tell_mps("get_server_list"))


def test_on_driver_615_an_entry_for_a_device_out_of_sight_lifts_every_memory_limit(machine):
    machine.create("l4", "--driver-version", "615.20")
    (uuid,) = machine.uuids()
    machine.start_mps()
    machine.tell_mps("set_default_device_pinned_mem_limit 0 4G")
    assert [machine.room(MPS_PINNED_DEVICE_MEM_LIMIT=f"{key}=1G") for key in (0, uuid)] == [1024, 1024]
    assert machine.room(MPS_PINNED_DEVICE_MEM_LIMIT="0=1G,1=1G") == L4_MIB - L4_RESERVE_MIB - SERVER_MIB
