"""Reading usage, decisions and the ledger."""
