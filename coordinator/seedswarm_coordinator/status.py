"""What a folder says about its run, as plain values."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from seedswarm.util import folders
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.named_errors import named_errors
from seedswarm_coordinator.trust.members import Member
from seedswarm_coordinator.trust.ranking import ranks

Summary = dict[str, Any]


def read(folder: Path) -> Summary:
    """Summarise the run in a folder. A node's folder has the chain, but lists nodes only if it is a relay's."""
    with HubStore.existing(folder) as store:
        return summary(store, folders.in_use(folder))


def summary(store: HubStore, live: bool) -> Summary:
    with store.transaction(write=False):
        if last := store.last():
            generation, head = last.generation, last.head
        else:
            generation, head = store.tip(genesis) if (genesis := store.genesis()) else (0, b"")
        outcome = store.note_at("outcome", generation)
        stale = store.note("stale", {}).get("text")
        measured_at, loss = _measured(store, generation, last.record.loss if last else None)
        return {
            "name": store.note("name", ""),
            "state": _state(outcome, live, store.note("paused", False)),
            "reason": stale or outcome.get("reason") or (store.note("situation", "") if live else ""),
            "generation": generation,
            "loss": finite(loss),
            "loss_generation": None if finite(loss) is None else measured_at,
            "best": _best(store, generation, store.note("noisy", bool(last and last.record.gap > 0))),
            "residuals": stage.contents.description.residuals or None if (stage := store.stage()) else None,
            "converged": store.note("converged") or None,
            "failures": store.evaluations.count_failures(),
            "head": head.hex() or None,
            "digest": digest if len(digest := store.digests().get(generation, "")) == 64 else None,
            "evaluations": int(
                store.db.execute("SELECT total(evaluations) FROM records INDEXED BY curve").fetchone()[0]
            ),
            "seconds": store.note("seconds", 0.0),
            "virtual": store.note("virtual", False),
            "stop": store.note("stop", {}),
            **_report(store),
            "stages": [{"generation": first, "changes": changes} for first, changes in store.stages()],
            "nodes": nodes(store, live),
        }


def nodes(store: HubStore, live: bool) -> list[Summary]:
    members = store.members()
    rank = ranks(members).get
    return [_node(member, live and online, rank(member)) for member, online in members.items()]


def _report(store: HubStore) -> Summary:
    """The last figures of the current stage, and the error if the last attempt at a report has failed."""
    first, attempt = store.amended_at(), store.note("report_error", {})
    reported_at, figures = store.last_report(since=first)
    has_failed = attempt.get("text") and attempt["generation"] >= max(first, reported_at or 0)
    return {
        "report": {name: finite(value) for name, value in figures.items()},
        "report_generation": reported_at,
        "report_error": attempt["text"] if has_failed else None,
        "report_error_generation": attempt["generation"] if has_failed else None,
    }


def _measured(store: HubStore, generation: int, recorded: float | None) -> tuple[int, float | None]:
    """A generation, and the loss that an anchor measured on its parameters.

    A node's folder knows only the `recorded` loss, which is that from before the last step.
    """
    if (final := finite(store.final_loss(generation))) is not None:
        return generation, final
    measured = store.note("measured", {"generation": generation - 1, "loss": recorded})
    return measured.get("generation", generation), measured.get("loss")


def _best(store: HubStore, generation: int, noisy: bool) -> Summary | None:
    """The generation with the lowest loss; under noise, where that is luck, the last one once it has been measured."""
    final, lowest = store.note_at("final_loss", generation), store.note("best")
    if lowest and not noisy and lowest[1] < final.get("loss", math.inf):
        final = {"generation": lowest[0], "loss": lowest[1], "samples": 1, "standard_error": None}
    if not final.get("samples"):
        return None
    values = store.note_at("values", final["generation"]).get("values") or {}
    shown = {name: value if isinstance(value, str) else finite(value) for name, value in values.items()}
    return final | {"values": shown or None, "stderr": None} | named_errors(store, final["generation"])


def _state(outcome: dict[str, Any], live: bool, paused: bool) -> str:
    if outcome:
        return "failed" if outcome["failed"] else "finished"
    return "stopped" if not live else "paused" if paused else "running"


def finite(value: float | None) -> float | None:
    """The value if it is finite, or None, since JSON has no infinity."""
    return value if value is not None and math.isfinite(value) else None


def _node(member: Member, online: bool, rank: int | None) -> Summary:
    return {
        "name": member.name,
        "state": member.standing.value,
        "relay": member.relay,
        "vouched": member.vouched,
        "evaluations": member.evaluations,
        "checked": member.checked,
        "error": member.error,
        "coarse": member.coarse,
        "rank": rank,
        "rechecks": member.rechecks,
        "message_bytes": member.message_bytes,
        "busy_seconds": member.seconds,
        "online": online,
        "invite": member.invite,
        "digest": member.digest,
        "reason": member.reason,
        "banned_at": member.banned_at,
        "unchecked": member.unchecked,
    }
