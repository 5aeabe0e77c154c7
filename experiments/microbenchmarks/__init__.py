"""Small kernels that each isolate one property of a GPU, written against the public API.

`bench` builds and times the kernels, the other files hold the probes by subject, and `preset` turns a recording of
them into a timing file.
"""
