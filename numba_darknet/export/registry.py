"""Which layers have an ONNX rule, and which of their keys each rule takes into account."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, NamedTuple

from numba_darknet.export.builder import Builder
from numba_darknet.graph.graph import Node
from numba_darknet.graph.layer import Layer
from numba_darknet.model.model import Model

FIX = "Run this network with numba-darknet itself."
COMMON_KEYS = frozenset(field.name for field in fields(Layer))


class Site(NamedTuple):
    """Where a rule works: the node, and the names of the values that it reads."""

    model: Model
    node: Node
    inputs: list[str]


# Appends one layer's operations and returns the name of its output, which is (N, C, H, W).
Rule = Callable[[Builder, Any, Site], str]


class Registry:
    def __init__(self) -> None:
        self._rules: dict[type[Layer], tuple[Rule, frozenset[str]]] = {}

    def add(self, kind: type[Layer], *keys: str) -> Callable[[Rule], Rule]:
        """`keys` are words: those that the rule honours, and those that leave the output alone."""

        def register(rule: Rule) -> Rule:
            self._rules[kind] = rule, COMMON_KEYS.union(*(words.split() for words in keys))
            return rule

        return register

    def rule_for(self, layer: Layer) -> Rule:
        """Refuses what would otherwise be left out silently: a subclass, or a key that is new."""
        if type(layer) not in self._rules:
            cause = f"[{layer.section.kind}] cannot be written as ONNX."
            raise layer.section.place.error(cause, FIX)
        rule, known = self._rules[type(layer)]
        for field in fields(layer):
            key = field.name.rstrip("_")
            if key not in known and getattr(layer, field.name) != field.default:
                raise layer.error(key, f"sets {key}, which cannot be written as ONNX.", FIX)
        return rule


RULES = Registry()
rule = RULES.add
