"""Laying out a stale root, its echoes, and what they feed, from left to right."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from custodian_dagster.model.text import shorten
from custodian_dagster.render.section import Subject
from custodian_dagster.render.tables import Tone

_HEIGHT, _ROW, _GAP = 44, 54, 30
_MOST_NODES, _MOST_ECHOES, _MOST_VISITS, _MOST_HOPS = 14, 9, 5000, 12
_SEEN_BY_PEOPLE = ("dashboard", "mlModel")
_KINDS = {"dataset": "table, not measured", "dataJob": "job", "mlModel": "model", "mlFeature": "feature"}

Notes = Callable[[str], tuple[str, Tone] | None]
"""The caption and the tone of a table that was judged."""


@dataclass(frozen=True)
class Node:
    name: str
    full_name: str
    note: str
    tone: Tone
    url: str | None
    x: int = 0
    y: int = 0
    width: int = 0
    height: int = _HEIGHT


@dataclass(frozen=True)
class Picture:
    width: int
    height: int
    nodes: list[Node]
    edges: list[str]
    """SVG paths."""
    echoes_left_out: int
    others_left_out: bool


def lineage_picture(subject: Subject, root: str, echoes: list[str], note_on: Notes) -> Picture:
    estate, lineage = subject.estate, subject.estate.lineage
    parents, hops = _tree(subject, root)
    people_see = [urn for urn in parents if estate.entities[urn].type in _SEEN_BY_PEOPLE]
    shown = {root: None}
    for wanted in (*echoes[:_MOST_ECHOES], *people_see[:_MOST_NODES], *list(parents)[:_MOST_NODES]):
        path = []
        while wanted in parents and wanted not in shown:
            path.append(wanted)
            wanted = parents[wanted]
        if len(shown) + len(path) <= _MOST_NODES:
            shown.update(dict.fromkeys(reversed(path)))
    rows = _rows(root, {urn: parents[urn] for urn in shown if urn != root})
    nodes = {urn: _node(subject, urn, note_on) for urn in shown}
    widths = [0] * (max(hops[urn] for urn in shown) + 1)
    for urn, node in nodes.items():
        widths[hops[urn]] = max(widths[hops[urn]], node.width)
    for urn, node in nodes.items():
        x = 1 + sum(widths[: hops[urn]]) + _GAP * hops[urn]
        nodes[urn] = replace(node, x=x, y=1 + rows[urn] * _ROW, width=widths[hops[urn]])
    edges = [
        _curve(nodes[producer], nodes[urn])
        for urn in shown
        for producer in dict.fromkeys(map(lineage.primary, lineage.producers(urn)))
        # An edge that skipped a column would pass behind the boxes in it.
        if producer in nodes and hops[producer] + 1 == hops[urn]
    ]
    return Picture(
        width=max(node.x + node.width for node in nodes.values()) + 1,
        height=max(node.y for node in nodes.values()) + _HEIGHT + 1,
        nodes=list(nodes.values()),
        edges=edges,
        echoes_left_out=sum(urn not in shown for urn in echoes),
        others_left_out=any(urn not in shown for urn in parents.keys() - echoes),
    )


def _node(subject: Subject, urn: str, note_on: Notes) -> Node:
    kind, name = subject.estate.entities[urn].type, subject.entity(urn).text
    note, tone = note_on(urn) or (_KINDS.get(kind, kind), Tone.PLAIN)
    name = shorten(name.rpartition(".")[2] if kind == "dataset" else name, 28)
    # The font is the reader's, so its widths can only be estimated.
    letters = sum(12 if ord(char) > 0x2E80 else 9 if char.isupper() else 7.5 for char in name)
    width = 22 + max(round(letters), 6 * len(note))
    return Node(name, subject.estate.label(urn), note, tone, subject.url(urn), width=width)


def _tree(subject: Subject, root: str) -> tuple[dict[str, str], dict[str, int]]:
    """For what lies downstream, nearest first: its parent on a shortest path from the root, and that path's length."""
    lineage, parents, hops, queue = subject.estate.lineage, {}, {root: 0}, [root]
    for urn in queue:
        if len(queue) > _MOST_VISITS or hops[urn] == _MOST_HOPS:
            break
        for consumer in map(lineage.primary, lineage.consumers(urn)):
            if consumer not in hops and consumer in subject.estate.entities:
                parents[consumer], hops[consumer] = urn, hops[urn] + 1
                queue.append(consumer)
    return parents, hops


def _rows(root: str, parents: Mapping[str, str]) -> dict[str, int]:
    """A first child stays level with its parent, and each later one starts below the branch before it."""
    children = defaultdict(list)
    for urn, parent in parents.items():
        children[parent].append(urn)
    rows = {}

    def place(urn: str, row: int) -> int:
        rows[urn] = below = row
        for child in children[urn]:
            below = place(child, below)
        return max(below, row + 1)

    place(root, 0)
    return rows


def _curve(start: Node, end: Node) -> str:
    left, top, bottom = start.x + start.width, start.y + _HEIGHT // 2, end.y + _HEIGHT // 2
    middle = (left + end.x) // 2
    return f"M{left} {top}C{middle} {top} {middle - 6} {bottom} {end.x - 7} {bottom}H{end.x - 1}m-4 -4l4 4l-4 4"
