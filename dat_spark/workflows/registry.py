"""`register` and `rollback`"""

from typing import Any

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.preparing import optional_tagger
from dat_spark.errors import ConfigError
from dat_spark.frozen.specs import specs_in
from dat_spark.io.location import PathLike
from dat_spark.tracking.registry import Alias, parse_reference, register_model
from dat_spark.workflows.runtime.job import running


def register(
    model: Model | PathLike,
    name: str,
    *,
    tagger: PathLike | list[str] | None = None,
    translate_only: bool = False,
    reason: str | None = None,
    **options: Any,
) -> str:
    """Add a model to MLflow's registry, once it is shown to load and answer there.

    Args:
        model: The model that `dat-spark learn` made: its folder, runs:/ID/model or
            models:/NAME@ALIAS. In Python, it may be the model itself.
        name: The name in the registry. Write NAME@ALIAS to move that alias to the new version too.
        tagger: Log this frozen model with it, so that the registered model serves entities. By
            default it is the one that the model remembers, if any.
        translate_only: Log no frozen model, so that the registered model only rewrites text.
        reason: Say why the alias is moved. The version's page in MLflow shows it.
        **options: The options of every job. This one is tracked by default.

    Returns:
        The version's location, such as `models:/genes/3`.

    Example:
        >>> register(model, "genes@production", reason="learned on May's crawl")  # doctest: +SKIP
    """
    with running("register", {"tracking": True} | options, locals()) as job:
        registered, alias = parse_reference(name)
        loaded = job.model(model)
        if not (specs := specs_in(tagger)) and tagger is not None:
            raise ConfigError("only a SPEC can be logged as --tagger; save the tagger, and name it")
        if not (specs or translate_only) and optional_tagger(loaded, None):
            specs = loaded.tagger_specs
        job.use_model(loaded)
        job.run.name_after(name)
        version = register_model(
            loaded, registered, job.run, specs if len(specs) > 1 else next(iter(specs), None)
        )
        if alias is not None:
            grounds = {"reason": reason or "set by `register`, with no score"}
            Alias(registered, alias).promote(version, grounds)
        location = f"models:/{registered}/{version}"
        job.summary |= {"model": location, "alias": alias}
    return location


def rollback(name: str, **options: Any) -> int:
    """Point an alias to the version that it had before. Each call goes one step further back.

    Args:
        name: The alias to move back, as NAME@ALIAS.
        **options: The options of every job.

    Returns:
        The version that the alias has now.

    Example:
        >>> rollback("genes@production")  # doctest: +SKIP
    """
    with running("rollback", options, locals()) as job:
        alias = Alias.parse(name)
        before, after = alias.version(), alias.roll_back()
        job.run.name_after(name)
        job.run.set_tag("alias", str(alias))
        job.summary |= {"alias": str(alias), "from_version": before, "to_version": after}
    return after
