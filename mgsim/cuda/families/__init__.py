"""One file for each family of calls. A function marked `@call` is all that a new call needs."""

import importlib
import pkgutil

from mgsim.cuda.calls import Call

FAMILIES = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
CALLS: dict[str, Call] = {
    name: call
    for family in FAMILIES
    for member in (*vars(family).values(), *getattr(family, "GENERATED", ()))
    if isinstance(call := getattr(member, "call", None), Call)
    for name in call.names
}
