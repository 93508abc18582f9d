"""`make soak`: stories until enough faults have struck, and then again with each safeguard taken out."""

import argparse
import sys
from collections import Counter
from itertools import count

from tests.soak.every_write import die_at_every_write
from tests.soak.sabotage import SABOTAGES
from tests.soak.story import tell

_MEDIA = ("catalogue", "local", "slack")
_STORIES_TO_FIND = 300


def soak(first_seed, faults):
    struck = Counter()
    for seed in count(first_seed):
        struck += tell(seed)
        if (at_writes := sum(number for (medium, _), number in struck.items() if medium in _MEDIA)) >= faults:
            break
        if seed % 10 == 9:
            print(f"Seed {seed}: {at_writes:,} faults so far.", flush=True)
    print(f"Seeds {first_seed} to {seed}: {at_writes:,} faults at a write, and all converged.")
    for (medium, kind), number in sorted(struck.items()):
        print(f"  {number:5,}  {medium}: {kind}", flush=True)


def is_found(sabotage, signs, first_seed):
    for seed in range(first_seed, first_seed + _STORIES_TO_FIND):
        try:
            with sabotage():
                tell(seed)
        except AssertionError as error:
            if str(error).startswith(signs):
                print(f"{sabotage.__name__}: found by seed {seed}: {error}", flush=True)
                return True
    print(f"{sabotage.__name__}: NOT found in {_STORIES_TO_FIND} stories")
    return False


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first story")
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--no-sabotage", action="store_true", help="only the stories")
    options = parser.parse_args()
    soak(options.seed, options.faults)
    if not options.no_sabotage:
        print(f"Volume and pipelines: {die_at_every_write()} deaths, one after each write, and all converged.")
    found = [is_found(each, signs, options.seed) for each, signs in SABOTAGES.items() if not options.no_sabotage]
    sys.exit(not all(found))
