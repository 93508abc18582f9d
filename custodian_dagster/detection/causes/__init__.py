"""One cause, one message: folding the findings of one fault into the one where it began."""
