"""What to do next, from the estimates and from what the adaptation has been given so far."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.settings import METHODS
from dat_spark.evaluation.assess.estimates import Estimates

# A frozen model that surely scores this needs no help, and below the other it is the weak part.
_GOOD_F1, _WEAK_F1 = 85, 70
# A gain's interval that is wider than this hides a gain worth having.
_WIDE = 8


class Step(NamedTuple):
    action: str
    command: str


@dataclass(frozen=True)
class Verdict:
    """What the figures show, and the steps that follow from it, the best first."""

    finding: str
    steps: list[Step]


@dataclass(frozen=True)
class Given:
    """The job's arguments, as they are typed in a command."""

    inputs: Sequence[str]
    tagger: str | Sequence[str]
    model: str | None
    gold: Sequence[str]
    folder: str
    renames: Sequence[str] = ()
    types: Sequence[str] = ()
    # The options of reading that the user chose, which every command needs again.
    reading: Mapping[str, Any] = field(default_factory=dict)
    # The one to suggest, if the frozen model has no vectors of its own.
    encoder: str | None = None

    def command(self, job: str, **flags: Any) -> str:
        words = ["dat-spark", job]
        for name, given in {**flags, **self.reading}.items():
            flag = f"--{name.replace('_', '-')}"
            if isinstance(given, bool):
                words += [flag] * given
            else:
                for value in given if isinstance(given, list | tuple) else [given]:
                    words += [flag, str(value)]
        return shlex.join(words)


def verdict_on(estimates: Estimates | None, model: Model | None, given: Given) -> Verdict:
    steps = _steps(given, _as_learned(model) if model else {})
    if estimates is None or estimates.is_untouched:
        finding = (
            "The labels are all still the frozen model's own, so the scores mean nothing."
            if estimates
            else "No score is known until sentences are labelled."
        )
        return Verdict(finding, [steps["label"]])
    before, after, gain = estimates.before.f1, estimates.after, estimates.gain
    learn = ["learn"] * (model is None or model.labels is None)
    new = [kind for kind, own in estimates.by_type.items() if own.is_new]
    if new and given.encoder and not (model and model.encoders):
        learn = ["encoder"]
    scarce = [kind for kind, own in estimates.by_type.items() if own.needs_labels]
    more = ["more"] * bool(scarce and model and model.labels is not None)
    further = ["source"] * (model is not None and "advice" in model.facts)
    further += ["review"] * (model is not None and not len(model.answers))
    larger = ["larger"] * ((after.f1 if after else before).value < _WEAK_F1)
    interval = gain and f"({gain.low:+.1f} to {gain.high:+.1f})"
    if gain is not None and gain.low > 0:
        finding = f"The adaptation gains {gain.value:.1f} in F1 {interval}."
        names = [*learn, "tag", *more, *further, *larger]
    elif before.low >= _GOOD_F1:
        finding, names = f"The frozen model already scores about {before.value:.0f}.", ["keep"]
    elif gain is None:
        finding, names = f"The frozen model scores about {before.value:.0f}.", [*learn, *larger]
    else:
        shown = "The adaptation does harm" if gain.high < 0 else "No gain is shown"
        finding = f"{shown}: F1 changes by {gain.value:+.1f} {interval}."
        more = more or ["more"] * (gain.high - gain.low > _WIDE and gain.high > 0)
        names = [*learn, *more, *further, *larger, "keep"]
    if new and not after:
        finding += f" It never gives {', '.join(new)}, which your labels can teach it."
    return Verdict(finding, [steps[name] for name in names])


def _as_learned(model: Model) -> dict[str, Any]:
    """The flags that learn this model again. It holds no paths, so those are for the user."""
    part = next(iter(model.by_language.values()), model)
    flags = part.settings.model_dump(exclude_defaults=True) | {"method": part.settings.method}
    if "sources" in part.facts or METHODS[part.settings.method].needs_source:
        flags["source"] = "SAME_SOURCE"
    if "wanted_agreement" in part.facts:
        flags["agreement"] = part.facts["wanted_agreement"]
    elif "budget" in part.facts:
        flags["budget"] = part.facts["budget"]
    if model.encoders:
        flags["encoder"] = (model.encoders[0].spec or "SAME_ENCODER").partition("#")[0]
    if model.by_language:
        flags["tagger"] = [f"{code}=SAME_SPEC" for code in model.by_language]
    return flags | dict.fromkeys(model.control["rule"].to_pylist(), "SAME_LIST")


def _steps(given: Given, as_learned: Mapping[str, Any]) -> dict[str, Step]:
    text, tagger, model, command = given.inputs, given.tagger, given.model or "model", given.command
    gold, larger = given.gold or [f"{given.folder}/to_label.conll"], "LARGER_MODEL"

    def learn(**more: str) -> str:
        return command(
            "learn",
            **{"target": text, "tagger": tagger, **as_learned, **more},
            labelled=gold,
            label_map=given.renames,
            model=model,
            overwrite=given.model is not None,
        )

    def assess(spec: str | Sequence[str], **more: str | bool) -> str:
        return command(
            "assess",
            input=text,
            tagger=spec,
            gold=gold,
            label_map=given.renames,
            types=given.types,
            output=given.folder,
            overwrite=True,
            **more,
        )

    return {
        "label": Step(
            f"Correct the labels in {gold[0]}, from the top, and learn from them", learn()
        ),
        "learn": Step("Learn from the labels that you have", learn()),
        "encoder": Step(
            "Learn from the labels with an encoder, which knows many more words",
            learn(encoder=given.encoder or ""),
        ),
        "tag": Step(
            "Use the adaptation",
            command("tag", model=model, input=text, tagger=tagger, output="tagged"),
        ),
        "keep": Step("Use the frozen model as it is", ""),
        "more": Step(
            "Label more sentences, which are drawn where they teach most",
            assess(tagger, model=model, more=True),
        ),
        "source": Step(
            "Add clean text as a source; `dat-spark fetch` has some", learn(source="CLEAN_TEXT")
        ),
        "review": Step(
            "Review the phrases that matter most",
            command("review", model=model, input=text, tagger=tagger, output="questions.xlsx"),
        ),
        "larger": Step("Try a larger frozen model on the same labels", assess(larger)),
    }
