"""Command-line parsing that all commands share: wildcards and repeated options."""

import glob
import os
from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

from sarship.core.errors import OptionError


class Command(TyperCommand):
    """Expands wildcards, which Windows shells pass on, and rejects a repeated single value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = [p for p in self.params if isinstance(p, TyperOption) and not p.is_flag]
        args = _expand_wildcards(args, {flag for option in options for flag in option.opts})
        counts = Counter(self.make_parser(ctx).parse_args(list(args))[2])
        for option in options:
            if counts[option] > 1 and not option.multiple:
                raise OptionError(
                    f"{option.opts[-1]} takes one value, but is given {counts[option]} times"
                )
        return super().parse_args(ctx, args)


def _expand_wildcards(arguments: list[str], value_flags: set[str]) -> list[str]:
    """Replace each pattern by its matches. The value of an option repeats the option."""
    expanded: list[str] = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        matches = []
        if {"*", "?"} & set(argument) and not os.path.lexists(argument):
            matches = sorted(glob.glob(argument.replace("[", "[[]")))  # noqa: PTH207
        first, *others = matches or [argument]
        flag = [previous] if previous in value_flags else []
        expanded += [first, *(part for match in others for part in (*flag, match))]
    return expanded
