"""The settings of `learn`: `method`, and every method's own. docs/configuration.md lists them."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, ValidationError

from dat_spark.adaptation.method import MethodSettings
from dat_spark.adaptation.methods import METHODS
from dat_spark.errors import ConfigError

_DECLARED = list(dict.fromkeys(method.settings for method in METHODS.values()))
# A class that another extends is inherited through that one, so it is no base of its own.
_OF_METHODS = [
    declared
    for declared in _DECLARED
    if sum(issubclass(other, declared) for other in _DECLARED) == 1
]


def methods_with(setting: str) -> list[str]:
    """The names of the methods that read a setting."""
    return [
        name
        for name, method in METHODS.items()
        if setting in _OfEveryMethod.model_fields or setting in method.settings.model_fields
    ]


class _OfEveryMethod(MethodSettings):
    method: Literal[*METHODS] = Field(  # type: ignore[valid-type]
        "pooled", description="How to learn. By default it is chosen to suit the tagger."
    )
    min_documents: PositiveInt = Field(
        2, description="The model keeps no word or phrase that fewer documents of the target have."
    )


class Settings(*_OF_METHODS, _OfEveryMethod):  # type: ignore[misc]
    """Where `method` is not given, `learn` chooses it, and the model's settings say which."""

    @property
    def idle(self) -> list[str]:
        """The settings that were changed, and that this method does not read."""
        changed = self.model_dump(exclude_defaults=True)
        return [name for name in changed if self.method not in methods_with(name)]

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Settings, or a `ConfigError` that says in one line what is wrong with them."""
        try:
            return cls(**values)
        except ValidationError as error:
            name = error.errors()[0]["loc"][0]
            if name not in cls.model_fields:
                known = ", ".join(cls.model_fields)
                raise ConfigError(f"{name!r} is not a setting; these are: {known}") from None
            causes = [fault["msg"] for fault in error.errors() if fault["loc"][0] == name]
            wanted = ", or ".join(cause.removeprefix("Input should be ") for cause in causes)
            raise ConfigError(f"{name} is {values[str(name)]!r}; it must be {wanted}") from None
