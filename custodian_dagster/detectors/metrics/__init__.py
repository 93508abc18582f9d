"""Rival SQL definitions of one metric."""
