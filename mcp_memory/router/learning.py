"""One job's work: from a turn's messages to memories."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

import anyio

from mcp_memory.memory.messages import Message
from mcp_memory.repository.jobs import Job, Outcome
from mcp_memory.repository.records import Draft
from mcp_memory.router.extraction import facts_in, question_about
from mcp_memory.router.glap import is_command
from mcp_memory.router.phrases import facts_by_rule
from mcp_memory.router.statements import Fact, assertions
from mcp_memory.router.turns import digest, is_chore, own_words
from mcp_memory.router.upstream import Answer, Refused, Upstream
from mcp_memory.tools.call import Services

_MODEL_ATTEMPTS = 3
_MOST_SENTENCES = 100
_MOST_FACTS = 50


def _read(messages: Sequence[Message]) -> tuple[list[str], list[Fact]]:
    """The user's assertions, and what the plain rules make of them."""
    spoken = (one for one in messages if one["role"] == "user" and not is_chore([one], is_streamed=False))
    texts = [text for text in map(own_words, spoken) if not is_command(text)]
    sentences = [sentence for text in texts for sentence in assertions(text)]
    return list(dict.fromkeys(sentences))[-_MOST_SENTENCES:], list(facts_by_rule(sentences))


async def learn(
    services: Services,
    upstream: Upstream,
    job: Job,
    session: str | None,
    model: str | None,
    messages: Sequence[Message],
) -> Outcome:
    sentences, by_rule = await anyio.to_thread.run_sync(_read, messages)
    answer, error = Answer(), None
    if sentences and services.settings.builder_base_url:
        try:
            begin = partial(services.ledger.begin, "model", "steward", job.scope.user, job.scope.began)
            answer = await upstream.ask(model, question_about(sentences), begin)
        except Refused as refusal:
            if refusal.may_pass and job.attempts < _MODEL_ATTEMPTS:
                raise
            error = str(refusal)
    by_model = list(facts_in(answer.text, sentences))
    # One fact that the model gets right does not make up for another that it misses or garbles.
    covered = {fact.sentence for fact in by_model}
    facts = by_model + [fact for fact in by_rule if fact.sentence not in covered]

    memory, admitted = await services.memory(), 0
    expiry = services.clock() + timedelta(days=services.settings.inferred_memory_days)
    for fact in facts[-_MOST_FACTS:]:
        admitted += await memory.learn(job.scope, _draft(fact, job, session, expiry))
    return Outcome("model" if by_model else "rules", admitted, answer.prompt_tokens, answer.completion_tokens, error)


def _draft(fact: Fact, job: Job, session: str | None, expiry: datetime) -> Draft:
    return Draft(
        fact.content,
        fact.kind,
        occurred_at=job.created_at,
        expires_at=None if fact.is_asked_for else expiry,
        speaker="user",
        confidence=fact.confidence,
        source="user",
        metadata={"quote": fact.sentence, "request_id": job.request_id} | ({"session": session} if session else {}),
        inferred_from=digest(fact.sentence.casefold().rstrip(".! ")),
    )
