"""Learn a model, by fitting each part of the catalogue in turn."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from pkgutil import resolve_name
from typing import Any

from dat_spark._util.progress import quietly, report
from dat_spark.adaptation.casing import has_lost_case
from dat_spark.adaptation.catalogue import PARTS
from dat_spark.adaptation.choice import chosen_method
from dat_spark.adaptation.lessons import Lessons, warn_if_unlike
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.part import Scorer
from dat_spark.adaptation.preparing import prepared
from dat_spark.adaptation.privacy import without_rare_words
from dat_spark.adaptation.routing import in_language
from dat_spark.adaptation.sampling import changed_share, results
from dat_spark.adaptation.settings import METHODS, Settings, methods_with
from dat_spark.corpus.batch import needed_columns
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.encoded import Encoded
from dat_spark.errors import ConfigError, InputError, warn
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.description import Description
from dat_spark.lm.model import Frequencies, train_language_model

# A source of up to so many sentences is read once, and then counted on the driver.
_LOCAL_SENTENCES = 30_000
# The case of a corpus is judged by its start.
_CASE_SENTENCES = 2_000
_COMPARED_SENTENCES, _FEWEST_ENTITIES = 200, 10


def learn_model(lessons: Lessons) -> Model:
    if not lessons.sources and lessons.target is None:
        raise ConfigError("there is nothing to learn from; give --target, --source or both")
    if not all(source.head(1).num_rows for source in lessons.sources):
        raise InputError("the source corpus is empty")
    if (target := lessons.target) is not None:
        if not target.head(1).num_rows:
            raise InputError("the target corpus is empty")
        warn_if_unlike(target, lessons.tokenisation)
        lessons = replace(lessons, target=target.select(*needed_columns(target.schema)))
    with ExitStack() as held:
        lessons = replace(lessons, sources=_read_once(lessons.sources, held))
        lessons = replace(lessons, settings=_with_method(lessons))
        model, method = _untaught(lessons), METHODS[lessons.settings.method]
        of_methods = {name for each in METHODS.values() for name in each.parts}
        for name, (_, fit) in PARTS.items():
            if fit and (name in method.parts or name not in of_methods):
                model = resolve_name(fit)(model, lessons)
                lessons = replace(
                    lessons, tagger=lessons.tagger and lessons.tagger.without(model.left_out)
                )
        model = model.with_parts(*lessons.stated)
        return model if lessons.labels else model.with_facts(**_effects(model, lessons))


def _read_once(sources: Sequence[Dataset], held: ExitStack) -> list[Dataset]:
    columns = ([n for n in ("tokens", "labels") if n in source.schema.names] for source in sources)
    sources = [source.select(*own) for source, own in zip(sources, columns, strict=True)]
    heads = [source.head(_LOCAL_SENTENCES + 1) for source in sources]
    if sum(map(len, heads)) <= _LOCAL_SENTENCES:
        return list(map(LocalDataset.of, heads))
    return [held.enter_context(source.cached()) for source in sources]


def _with_method(lessons: Lessons) -> Settings:
    name, reason = lessons.settings.method, None
    if "method" not in lessons.settings.model_fields_set:
        name, reason = chosen_method(lessons)
    if METHODS[name].needs_source and not lessons.sources:
        raise ConfigError(f"the method {name} needs --source")
    if name == "pooled" and lessons.target is not None:
        starts = (
            Encoded.of(rows.head(_CASE_SENTENCES)["tokens"])
            for rows in (lessons.source, lessons.target)
        )
        if has_lost_case(*starts):
            name, reason = "repair+pooled", "the target has lost its case"
    if reason:
        report(f"The method is {name}, since {reason}")
    settings = lessons.settings.model_copy(update={"method": name})
    for idle in settings.idle:
        warn(f"{idle} has no effect with the method {name!r}")
    return settings


def _untaught(lessons: Lessons) -> Model:
    """A model that knows how common words are, and applies the user's rules to what is read."""
    model = Model(
        settings=lessons.settings,
        tokenisation=lessons.tokenisation,
        frozen=() if lessons.tagger is None else Description.of_each(lessons.tagger),
        facts={"sources": len(lessons.sources)} if lessons.sources else {},
    ).with_parts(*(part for part in lessons.stated if not isinstance(part, Scorer)))
    if lessons.language_model or lessons.target is None or lessons.sources:
        words = lessons.language_model or train_language_model(lessons.source)
        return replace(model, language_model=words, frequencies=Frequencies.of(words))
    start = LocalDataset.of(lessons.target.head(_LOCAL_SENTENCES))
    common = without_rare_words(start, start, lessons.settings.min_documents)
    return replace(model, frequencies=Frequencies.of(train_language_model(common)))


def _effects(model: Model, lessons: Lessons) -> dict[str, Any]:
    """What the model does to the frozen model's answers on a sample."""
    if lessons.target is None or lessons.tagger is None:
        return {}
    sample = lessons.target.sample(_COMPARED_SENTENCES)
    before, after = results([model.unadapted, model], lessons.target, sample, lessons.tagger)
    facts: dict[str, Any] = {"changed_answers_share": changed_share(before, after)}
    ours = len(after.entities) - len({*after.entities.overlaps(before.entities).mine.tolist()})
    if _FEWEST_ENTITIES <= len(after.entities) < 2 * ours:
        facts["needs_review"] = (
            f"{ours / len(after.entities):.0%} of the entities come from the adaptation, and not "
            "from the frozen model; check them with dat-spark review before you rely on them"
        )
    return facts


def learn_languages(
    lessons: Lessons, gold: Dataset | None, learn_one: Callable[[Lessons, Dataset | None], Model]
) -> Model:
    """Each language gets its own part of the target, the sources, the labels and the gold."""
    assert lessons.tagger is not None
    taggers, models, used = lessons.tagger.by_language, {}, 0
    if lessons.target is None:
        raise ConfigError(
            "a tagger for each language needs the --target, which shows the languages"
        )
    nothing = Settings.of(method="none", min_documents=lessons.settings.min_documents)
    whole = learn_model(Lessons(settings=nothing, target=lessons.target, stated=lessons.stated))
    whole = replace(whole, tokenisation=lessons.tokenisation)

    def part_of(rows: Dataset | None, language: str) -> Dataset | None:
        own = rows and in_language(rows, language, taggers)
        return own if own and len(own.head(1)) else None

    for language, tagger in taggers.items():
        if (target := part_of(lessons.target, language)) is None:
            warn(f"the target has no document in {language}, so its tagger runs unadapted")
            models[language] = replace(whole, frozen=Description.of_each(tagger))
            continue
        report(f"Learning from the documents in {language}")
        labelled = part_of(lessons.labels and LocalDataset.of(lessons.labels), language)
        own = replace(
            lessons,
            sources=[rows for source in lessons.sources if (rows := part_of(source, language))],
            target=target,
            tagger=tagger,
            labels=labelled and labelled.collect(),
            checkpoint=lessons.checkpoint and lessons.checkpoint / language,
        )
        used += len(own.labels or ())
        try:
            models[language] = learn_one(own, part_of(gold, language))
        except InputError as error:
            raise InputError(f"in {language}, {error}") from error
    if unused := len(lessons.labels or ()) - used:
        warn(f"{unused:,} labelled sentences are not in {' or '.join(models)}, and teach nothing")
    facts = {f"{code}_{name}": v for code, own in models.items() for name, v in own.facts.items()}
    return replace(whole, by_language=models, facts={"languages": ", ".join(models)} | facts)


def pooled_over(model: Model, rows: Dataset, tagger: Adapter) -> Model:
    """A copy that has also pooled the frozen model's answers on these rows."""
    taggers, models = tagger.by_language, dict(model.by_language)
    if bool(taggers) != bool(models):
        raise ConfigError("to pool, give the frozen models as they were given to learn")
    for code in models.keys() & taggers.keys():
        models[code] = pooled_over(models[code], in_language(rows, code, taggers), taggers[code])
    if models:
        return replace(model, by_language=models)
    if model.settings.method not in methods_with("pooled_sentences"):
        raise ConfigError(f"a model of the method {model.settings.method} pools no answers")
    tagger, (fitting,) = prepared(tagger, [model], rows)
    target = rows.select(*needed_columns(rows.schema))
    with quietly():
        lessons = Lessons(settings=model.settings, target=target, tagger=tagger)
        pooled: Model = resolve_name(str(PARTS["pool"][1]))(fitting, lessons)
    return replace(pooled, frozen=pooled.frozen or Description.of_each(tagger))


def combinations(grid: Mapping[str, Sequence[Any]]) -> dict[str, Settings]:
    """The settings that can give different models, by names such as `method=paper top_k=all`."""
    found: dict[Settings, str] = {}
    for values in product(*grid.values()):
        given = dict(zip(grid, values, strict=True))
        method = Settings.of(**given).method
        used = {name: value for name, value in given.items() if method in methods_with(name)}
        label = " ".join(f"{name}={value}" for name, value in used.items())
        found.setdefault(Settings.of(**used | {"method": method}), label)
    for name in grid:
        if not {settings.method for settings in found} & {*methods_with(name)}:
            method = methods_with(name)[0]
            raise ConfigError(f"{name} has no effect unless the grid has method={method}")
    return {label: settings for settings, label in found.items()}


def learn_each(grid: Mapping[str, Settings], lessons: Lessons) -> Iterator[tuple[str, Model]]:
    """The corpora are read and tokenised once, and the language model is trained once."""
    assert lessons.target is not None
    with ExitStack() as held:
        target = lessons.target.select(*needed_columns(lessons.target.schema))
        sources = _read_once(lessons.sources, held)
        lessons = replace(lessons, sources=sources, target=held.enter_context(target.cached()))
        lessons = replace(lessons, language_model=train_language_model(lessons.source))
        for name, settings in grid.items():
            report(f"Learning {name}")
            with quietly():
                model = learn_model(replace(lessons, settings=settings))
            yield name, model
