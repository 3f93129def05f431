"""Turn a function of a `Job` into a command with the shared flags."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, TypeVar

import typer

from dat_spark.cli.flags import JobFlags
from dat_spark.cli.read_flags import ReadFlags

Group = TypeVar("Group", JobFlags, ReadFlags)


def job_command(
    work: Callable[..., None], more_flags: Sequence[inspect.Parameter] = ()
) -> Callable[..., None]:
    """The first parameter of `work` gets the job. Its others are the command's own flags.

    It hands both to a workflow, which fills `job.summary`. The values of `more_flags` go to its
    `**keywords`.
    """

    def command(context: typer.Context, **values: Any) -> None:
        from dat_spark.cli.job import CommandJob

        flags, reading = _taken(JobFlags, values), _taken(ReadFlags, values)
        if isinstance(taggers := values.get("tagger"), list | tuple):
            values["tagger"] = list(taggers) if len(taggers) > 1 else next(iter(taggers), None)
        name = context.command_path.partition(" ")[2]
        CommandJob(name, flags, reading, values, context.meta).run_to_end(work)

    declared = list(inspect.signature(work).parameters.values())[1:]
    parameters = [
        inspect.signature(command).parameters["context"],
        *(parameter for parameter in declared if parameter.kind != parameter.VAR_KEYWORD),
        *more_flags,
        *inspect.signature(ReadFlags).parameters.values(),
        *inspect.signature(JobFlags).parameters.values(),
    ]
    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
    command.__dict__["__signature__"] = signature
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__name__, command.__doc__ = work.__name__, work.__doc__
    return command


def _taken(group: type[Group], values: dict[str, Any]) -> Group:
    return group(**{field.name: values.pop(field.name) for field in fields(group)})
