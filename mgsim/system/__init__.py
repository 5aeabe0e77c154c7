"""The machine as SimPy processes, and the public API over it.

The API: `simulator`, `device`, `stream`, `event`, `arrays`, `module`, `kernel` and `operation`. Members with a leading
underscore are shared within this folder, and are not for users.
The model: `host` issues operations (`launch`, `copies`, `markers`, `callback`) into the `channel`s of a `gpu`, and
`pacer` keeps the GPUs' engines in step with SimPy, as closely as `independence` and `reach` require, on `timelines`.
`textures` and `bindings` hold textures, and `runtime/` serves the calls that kernels make. `checks/` finds races
between streams, and reports what the optional checks find.
"""
