import json
import random

import pytest

pytestmark = pytest.mark.usefixtures("no_model")

AWKWARD = ['"', "\\", "\n", "\x01", "é", "漢", "🙂", " note ", "a"]


async def pages(client, tool, **arguments):
    while True:
        page = await client.call(tool, **arguments)
        yield page
        if not page["truncated"]:
            assert "cursor" not in page
            return
        arguments["cursor"] = page["cursor"]


@pytest.mark.usefixtures("each_record")
async def test_a_listing_pages_without_gaps_or_repeats_while_memories_arrive(client, clock):
    for number in range(25):
        await client.admit(f"Note {number}", tags=["old"])
    first = await client.call("memory_search", tags=["old"], since="1h")
    assert (first["truncated"], first["reason"]) == (True, "limit")
    clock.advance(hours=2)
    await client.admit("A latecomer", tags=["old"])
    # The cursor alone is enough, and the page size may change.
    rest = [page async for page in pages(client, "memory_search", cursor=first["cursor"], max_bytes=700)]
    assert rest[0]["reason"] == "bytes"
    seen = [hit["content"] for page in [first, *rest] for hit in page["results"]]
    assert seen == [f"Note {number}" for number in reversed(range(25))]


async def test_a_cursor_continues_only_its_own_call(client):
    ids = [await client.admit(f"Note {number}") for number in range(3)]
    cursor = (await client.call("memory_search", limit=1))["cursor"]
    assert "another tags" in await client.error("memory_search", cursor=cursor, tags=["x"])
    assert "cursor: is not one that memory_get" in await client.error("memory_get", ids=ids, cursor=cursor)
    for damaged in (cursor[:-6], "nonsense", "é"):
        assert "cursor: is not one" in await client.error("memory_search", cursor=damaged)


async def test_long_memories_continue_on_the_next_page(client):
    chance = random.Random(1)
    texts = ["note " + "".join(chance.choices(AWKWARD, k=size)) for size in (5, 9000, 20, 30, 3000)]
    ids = [await client.admit(text) for text in texts]
    joined, missing = dict.fromkeys(ids, ""), []
    async for page in pages(client, "memory_get", ids=[*ids, *map(str, range(40))], max_bytes=2000):
        missing += page.get("missing", [])
        for memory in page["memories"]:
            assert memory.get("offset", 0) == len(joined[memory["id"]])
            joined[memory["id"]] += memory["content"]
    assert list(joined.values()) == texts
    assert len(missing) == 40


async def test_fields_that_leave_no_room_for_text_are_left_out_with_a_note(client):
    memory_id = await client.admit("A small note", metadata={"bulk": "x" * 9000})
    result = await client.call("memory_get", ids=memory_id, max_bytes=1000)
    assert result["memories"][0]["content"] == "A small note"
    assert "metadata" in result["notes"][0]


async def test_a_search_over_many_long_memories_gives_passages_within_the_budget(client):
    for number in range(500):
        await client.admit(f"Report {number} covers the quarterly budget in detail. " * 190, kind="episode")
    result = await client.call("memory_search", query="quarterly budget")
    assert (len(result["results"]), result["truncated"]) == (10, False)
    assert all(hit["excerpt"] and len(hit["content"]) <= 1000 for hit in result["results"])
    cut = await client.call("memory_search", query="quarterly budget", limit=100)
    assert (cut["truncated"], cut["reason"], "cursor" in cut) == (True, "bytes", False)
    assert 39_000 < len(json.dumps(cut, separators=(",", ":"))) <= 40_000


async def test_a_budget_too_small_for_any_answer_says_what_would_do(client):
    await client.admit("A small note")
    error = await client.error("memory_search", query="note", max_bytes=20)
    assert await client.search("note", max_bytes=error.removesuffix(".").split()[-1]) == ["A small note"]


@pytest.mark.parametrize("cap", [2048, 5000, 30_000])
async def test_no_result_exceeds_the_byte_cap(serve, cap):
    chance = random.Random(cap)

    def text(longest):
        return "note " + "".join(chance.choices(chance.sample(AWKWARD, 2), k=chance.randint(1, longest)))

    ids, answered = ["none"], 0
    async with serve(MCP_RESPONSE_MAX_BYTES=cap) as client:
        for _ in range(250):
            size = {"max_bytes": chance.choice([None, 1, 400, 1500, cap // 2, cap, 10**9])}
            admission = {"content": text(chance.choice([20, 900, 6000])), "tags": [text(25)], "session": "s"}
            tool, arguments = chance.choice(
                [
                    ("memory_admit", admission | {"key": chance.choice([None, "k"]), "metadata": {"m": text(400)}}),
                    ("memory_search", {"query": chance.choice([None, text(9)]), "limit": 100, "explain": True} | size),
                    ("memory_get", {"ids": chance.choices(ids, k=20)} | size),
                    ("memory_forget", {"ids": [text(25) for _ in range(chance.randint(1, 30))]}),
                    ("memory_search", {text(3000): 1}),
                ]
            )
            result = await client.mcp.call_tool(tool, arguments)
            frame = {"jsonrpc": "2.0", "id": 2**31, "result": result.model_dump(by_alias=True, exclude_none=True)}
            assert len(json.dumps(frame)) <= cap
            if not result.is_error:
                answered += 1
                assert len(result.content[0].text.encode()) <= (arguments.get("max_bytes") or 40_000)
                ids += [result.structured_content["id"]] if "id" in result.structured_content else []
            else:
                assert tool != "memory_admit"
    assert answered > 100
