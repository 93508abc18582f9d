"""Reading what schemas are compared with."""
