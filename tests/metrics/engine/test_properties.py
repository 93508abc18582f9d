"""Generated rewrites and mutations, run on random databases: no verdict may contradict the numbers."""

import os
import random
from collections import Counter

from tests.support.metric_generator import mutate, random_recipe, write
from tests.support.rides import FACTS, compare, databases, lawful_databases

CASES = 400 if os.environ.get("CUSTODIAN_THOROUGH") else 30


def test_rewrites_are_never_divergent_and_mostly_proven():
    verdicts = Counter()
    for seed in range(0, 2 * CASES, 2):
        chance = random.Random(seed)
        recipe = random_recipe(chance)
        one, other = write(chance, recipe), write(chance, recipe)

        verdict = compare(one, other).verdict

        assert databases().differ(one, other, "duckdb", 3) is None, "the generator's rewrite changed the number"
        assert verdict != "DIVERGENT", (seed, one, other)
        verdicts[verdict] += 1
    assert verdicts["CONFORMING"] >= 0.9 * CASES


def test_verdicts_on_mutations_agree_with_the_numbers():
    verdicts, shown = Counter(), 0
    for seed in range(1, 2 * CASES, 2):
        chance = random.Random(seed)
        recipe = random_recipe(chance)
        one, other = write(chance, recipe), write(chance, mutate(chance, recipe))

        verdict = compare(one, other).verdict

        verdicts[verdict] += 1
        if verdict == "CONFORMING":
            assert databases().differ(one, other, "duckdb", 15) is None, (seed, one, other)
        elif verdict == "DIVERGENT":
            shown += databases().differ(one, other, "duckdb", 60) is not None
    # Random rows miss the rarest differences, so a DIVERGENT verdict can be confirmed but not refuted.
    assert shown >= 0.8 * verdicts["DIVERGENT"] > 0
    assert verdicts["CONFORMING"] > 0
    assert verdicts["UNKNOWN"] <= 0.2 * CASES


def test_what_conforms_only_by_facts_agrees_wherever_they_hold():
    proven = 0
    for seed in range(1, 2 * CASES, 2):
        chance = random.Random(seed)
        recipe = random_recipe(chance)
        one, other = write(chance, recipe), write(chance, mutate(chance, recipe, chance.choice(["filter", "join"])))

        result = compare(one, other, **FACTS)

        if result.verdict == "CONFORMING" and any(fact.kind != "unique" for fact in result.facts):
            proven += 1
            assert lawful_databases().differ(one, other, "duckdb", 12) is None, (seed, one, other)
    assert proven > 0
