"""A flag for each setting of `learn`, made from its field in `Settings`."""

from inspect import Parameter
from typing import Annotated

import typer

from dat_spark.adaptation.settings import Settings
from dat_spark.workflows.runtime.setting_types import value_type


def setting_flags() -> list[Parameter]:
    """Each defaults to None, so that only what the user has set is passed on."""
    flags = []
    for name, field in Settings.model_fields.items():
        is_chosen = field.default is None or name == "method"
        option = typer.Option(
            help=field.description,
            show_default=False if is_chosen else str(field.default),
            rich_help_panel="Settings",
        )
        annotation = Annotated[(value_type(field) or str) | None, option]  # type: ignore[valid-type]
        flags.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    return flags
