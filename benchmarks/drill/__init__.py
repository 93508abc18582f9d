"""Everyday breakages on a real dbt project that was set up with `init` alone, and every alert that they send."""
