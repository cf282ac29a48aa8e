import json
import random

import pytest

from mcp_memory.tools.arguments import input_schema
from mcp_memory.tools.logs_read import LOGS_READ
from mcp_memory.tools.logs_search import SMART_SEARCH
from mcp_memory.tools.logs_sources import LOGS_SOURCES
from tests.logs_bridge import fixtures
from tests.logs_bridge.samples import numbered, numbers, pages, read_all, size, stamp, texts, write

folder, small_blocks = fixtures.folder, fixtures.small_blocks


async def test_sources_describe_each_service(folder, client):
    paths = [write(folder, "api.log.1.gz", numbered([1, 2])), write(folder, "api.log", numbered([3, 9, 4]))]
    write(folder, "web/access.log", [json.dumps({"msg": "up"})])
    assert await client.call("logs_sources") == {
        "services": [
            {
                "service": "api",
                "files": 2,
                "bytes": sum(path.stat().st_size for path in paths),
                "format": "plain",
                "first": "2026-10-01T11:00:01Z",
                "last": "2026-10-01T11:00:09Z",
            },
            {"service": "web/access", "files": 1, "bytes": 14, "format": "json"},
        ],
        "truncated": False,
    }


async def test_sources_are_paged(folder, client):
    names = [f"s{number:02}" for number in range(30)]
    for name in names:
        write(folder, f"{name}.log", numbered([1]))
    found = await pages(client, "logs_sources", max_bytes=700)
    assert [source["service"] for page in found for source in page["services"]] == names
    assert max(map(size, found)) <= 700


async def test_the_newest_lines_are_the_ones_kept(folder, client):
    write(folder, "a.log", [*numbered(range(200)), f"{stamp(200)} FATAL down 200"])
    result = await client.call("logs_read", lines=100)
    assert numbers(result) == list(range(101, 201))
    assert (result["records"][-1]["level"], result["truncated"], result["reason"]) == ("fatal", True, "lines")
    assert not (await client.call("logs_read", lines=201))["truncated"]


async def test_a_misspelt_service_gets_the_nearest_names(folder, client):
    for name in ("checkout", "nginx/error", *"abcdefg"):
        write(folder, f"{name}.log", numbered([1]))
    assert "nearest names are: checkout," in await client.error("logs_read", service="chekout")
    assert "nearest names are: nginx/error," in await client.error("smart_search", service="ngnix")


async def test_services_are_chosen_by_glob_and_merged_by_time(folder, client):
    for name, lines in {"api-1": [1, 4], "api-2": [2, 5], "db": [3]}.items():
        write(folder, f"{name}.log", numbered(lines))
    assert numbers(await client.call("logs_read")) == [1, 2, 3, 4, 5]
    assert numbers(await client.call("logs_read", service="api-*")) == [1, 2, 4, 5]
    assert numbers(await client.call("logs_read", service="db.log")) == [3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lines": 0}, "lines: should be greater than or equal to 1"),
        ({"lines": -5}, "lines: should be greater than or equal to 1"),
        ({"level": "loud"}, "level: should be 'trace'"),
        ({"since": "1h", "until": "2h"}, "since: is later than until"),
        ({"pattern_id": "timeout"}, "pattern_id: 'timeout' is not a pattern's id"),
        ({"grep": "ok (a|(b)", "regex": True}, "grep: is not a valid RE2 pattern: missing ) at position 3"),
        ({"grep": "ab)", "regex": True}, "at position 2"),
        ({"exclude": "ab[c", "regex": True}, "exclude: is not a valid RE2 pattern: missing ] at position 2"),
        ({"max_bytes": 5}, "max_bytes: is too small"),
    ],
)
async def test_bad_input_names_its_cause(folder, client, arguments, message):
    write(folder, "a.log", numbered([1]))
    assert message in await client.error("logs_read", **arguments)


async def test_requests_above_a_cap_are_clamped(folder, client):
    write(folder, "a.log", numbered(range(1100)))
    result = await client.call("logs_read", lines=50_000, max_bytes=200_000)
    assert (len(result["records"]), result["clamped"]) == (1000, {"lines": 1000})
    result = await client.call("smart_search", minutes=9999)
    assert (result["window"]["since"], result["clamped"]) == ("2026-10-01T06:00:00Z", {"minutes": 360})


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"grep": "DISK"}, [2, 3]),
        ({"grep": "disk", "exclude": "slow"}, [3]),
        ({"grep": r"^(DEBUG|ERROR) .* \d$", "regex": True}, [1, 3]),
        ({"grep": ".*"}, []),
        ({"level": "WARN"}, [2, 3]),
        ({"level": "info"}, [2, 3, 4]),
        ({"since": stamp(2), "until": stamp(3)}, [2, 3]),
        ({"until": "2026-10-01"}, [1, 2, 3, 4]),
        ({"grep": "full", "context": 1}, [2, 3, 4]),
    ],
)
async def test_filters_choose_records(folder, client, arguments, expected):
    lines = ["DEBUG tick", "WARN disk slow", "ERROR Disk full", "no level"]
    write(folder, "a.log", [f"{stamp(number)} {line} {number}" for number, line in enumerate(lines, 1)])
    assert numbers(await client.call("logs_read", **arguments)) == expected


async def test_lines_counts_the_lines_of_a_trace(folder, client):
    frames = [f"\tat shop.Step{number}.run(Step.java:1)" for number in range(50)]
    write(folder, "a.log", [f"{stamp(1)} ERROR failed", *frames, *numbered([2])])
    first, second = await pages(client, "logs_read", lines=10)
    assert texts(first) == ["INFO line 2"]
    assert texts(second)[0].count("\n") == 9
    assert second["records"][0]["length"] == len("\n".join(["ERROR failed", *frames]))
    assert "Step30" in texts(await client.call("logs_read", lines=3, grep="step30"))[0]


@pytest.mark.parametrize("seed", range(24))
async def test_pages_keep_to_every_cap_with_no_gap_or_repeat(folder, serve, small_blocks, seed):
    chance = random.Random(seed)
    services = {name: [] for name in "abc"[: chance.randint(1, 3)]}
    for number in range(150):
        filler = "".join(chance.choices('é"\\😀\tz', k=chance.choice([0, 5, 20])))
        word = chance.choices(["needle", "hay"], [1, 12])[0]
        chance.choice(list(services.values())).append((number, f"INFO {word} x{filler} {number}"))
    for name, rows in services.items():
        for part, suffix in enumerate([".2.gz", ".1", ""]):
            third = rows[part * len(rows) // 3 : (part + 1) * len(rows) // 3]
            write(folder, f"{name}.log{suffix}", [f"{stamp(number)} {text}" for number, text in third])
    grep, context = chance.choice([(None, 0), ("needle", 0), ("needle", 1), ("needle", 3)])
    expected = sorted(
        row
        for rows in services.values()
        for at, row in enumerate(rows)
        if not grep or any(grep in text for _, text in rows[max(at - context, 0) : at + context + 1])
    )
    cap, max_bytes, lines = chance.choice([3000, 524_288]), chance.randint(900, 3000), chance.randint(1, 40)
    async with serve(MCP_RESPONSE_MAX_BYTES=cap, MCP_SCAN_SECONDS=chance.choice([1e-9, 120])) as client:
        found = await pages(client, "logs_read", grep=grep, context=context, lines=lines, max_bytes=max_bytes)
    for page in found:
        assert len(page["records"]) <= lines
        assert size(page) <= max_bytes
        assert len(json.dumps(page)) + len(json.dumps(json.dumps(page, separators=(",", ":")))) <= cap
    records = [text for page in reversed(found) for text in texts(page)]
    assert sorted(records) == sorted(text for _, text in expected)
    assert context or records == [text for _, text in expected]


async def test_a_record_too_big_for_the_budget_is_clipped_and_paging_goes_on(folder, client):
    write(folder, "a.log", [f"{stamp(number)} {'😀' * 400} needle {number}" for number in range(3)])
    records = await read_all(client, grep="needle", max_bytes=700)
    assert numbers(records) == [0, 1, 2]
    assert {record["length"] for record in records["records"]} == {409}


def test_the_listing_leaves_room_for_the_other_tools():
    tools = (LOGS_SOURCES, LOGS_READ, SMART_SEARCH)
    listed = [
        {"name": it.name, "description": it.description, "inputSchema": input_schema(it.arguments)} for it in tools
    ]
    assert size(listed) < 4300
