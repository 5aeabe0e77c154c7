"""The optional checks, as the machine sees them.

The `checker` hears of each operation's issue and end, and of what the host waits for, and gives the warnings. For races
between streams, `accesses` says which bytes an operation touched, and `races` which operations nothing orders.
"""
