"""The life of a call. `order.py` lists the stages; each has a file of its own."""
