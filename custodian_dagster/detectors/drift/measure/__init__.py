"""Counting a drift monitor's rows into buckets, where they live. `counting` is the way in."""
