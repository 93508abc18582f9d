"""Two versions of a project: what an edit reaches, and which columns it gives another meaning."""
