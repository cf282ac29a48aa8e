import signal
import socket
import sqlite3
from contextlib import closing, contextmanager

import anyio
import httpx2
import pytest

from tests.web.served import ACCEPT, until


@contextmanager
def writes_held_up(environment):
    with closing(sqlite3.connect(f"{environment['MEMORY_HOME']}/memory.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        yield other.rollback


def is_closed(served):
    try:
        httpx2.get(f"{served.url}/healthz")
    except httpx2.TransportError:
        return True
    return False


@pytest.mark.parametrize("transport", ["streamable", "handshake", "sse"])
async def test_a_call_in_flight_is_answered_before_the_server_stops(start, environment, transport):
    # A variable of its own gets it a fresh interpreter, whose exit is the one that users see.
    served = start("--no-auth", MCP_SHUTDOWN_SECONDS=600, **{"FRESH": 1} if transport == "streamable" else {})
    async with served.client(transport=transport) as client:
        await client.admit("The model is loaded by now")
        await client.mcp.list_tools()
        with writes_held_up(environment) as release:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(client.admit, "This call outlasts the signal")
                await anyio.wait_all_tasks_blocked()
                # A round trip, by which the earlier call has arrived too.
                await client.search("is the model loaded?")
                served.process.terminate()
                await anyio.to_thread.run_sync(until, lambda: is_closed(served))
                release()
        assert await anyio.to_thread.run_sync(served.process.wait, 60) == 0
    assert served.errors() == ""


def test_a_request_that_never_ends_holds_the_server_only_so_long(start):
    served = start("--no-auth", MCP_SHUTDOWN_SECONDS=1)

    def endless():
        yield b"["
        served.http.get("/healthz")
        served.process.terminate()
        served.process.wait(15)

    with pytest.raises(httpx2.HTTPError):
        served.http.post("/logs", content=endless()).raise_for_status()
    assert served.process.returncode == 0
    assert "Traceback" not in served.errors()


@pytest.mark.parametrize("by_ctrl_c", [False, True])
def test_a_request_that_is_given_up_on_is_told_to_retry(start, by_ctrl_c):
    served = start("--no-auth", MCP_SHUTDOWN_SECONDS=600 if by_ctrl_c else 0)
    with socket.create_connection(("127.0.0.1", served.http.base_url.port), 60) as waiting:
        waiting.sendall(b"POST /logs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n")
        assert b" 100 " in waiting.recv(1000)
        served.process.send_signal(signal.SIGINT)
        if by_ctrl_c:
            until(lambda: is_closed(served))
            served.process.send_signal(signal.SIGINT)
        assert b" 503 " in waiting.recv(1000)
    assert served.process.wait(60) == 0 and "Traceback" not in served.errors()


def test_a_stuck_store_does_not_make_a_stopping_server_deaf(start, environment):
    served = start("--no-auth", MCP_SHUTDOWN_SECONDS=0)
    admit = {"name": "memory_admit", "arguments": {"content": "The office is in Graz"}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": admit}
    served.post(body=call)
    admit["arguments"] = {"content": "This call waits for the store"}
    with writes_held_up(environment), served.http.stream("POST", "/mcp", json=call, headers=ACCEPT) as reply:
        served.post(body=call | {"params": {"name": "memory_search", "arguments": {"query": "the office"}}})
        served.process.terminate()
        assert b"stored" not in reply.read()
        until(lambda: served.process.terminate() or served.process.poll() is not None, 15)
    assert "Traceback" not in served.errors()
