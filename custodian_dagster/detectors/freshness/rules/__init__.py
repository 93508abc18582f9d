"""Which promise holds, whether it is kept, and who is to blame."""
