"""`learn`: the one assembly that the library, the command and the Spark ML stage share."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from dat_spark._util.progress import report
from dat_spark.adaptation.chain import UNADAPTED
from dat_spark.adaptation.costs import within_caps
from dat_spark.adaptation.learning import learn_languages, learn_model
from dat_spark.adaptation.lessons import (
    Lessons,
    label_map_table,
    merged_labels,
    renames_in,
    style_of,
)
from dat_spark.adaptation.model import FORMAT, Model
from dat_spark.adaptation.parts.control import (
    Pairs,
    Words,
    read_control,
    warn_if_split,
    with_control,
)
from dat_spark.adaptation.parts.patterns import (
    PATTERNS,
    PatternList,
    read_patterns,
    with_patterns,
)
from dat_spark.adaptation.parts.student.learning import fit as with_student
from dat_spark.adaptation.preparing import warn_of_other_languages
from dat_spark.adaptation.settings import Settings
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.options import Style
from dat_spark.errors import ConfigError
from dat_spark.evaluation.assess.draw import Draw, corrected, with_types_renamed
from dat_spark.evaluation.ranking import checked
from dat_spark.evaluation.scores import LabelMap, Renames
from dat_spark.frozen.encoders import with_encoders
from dat_spark.io.atomic import protect
from dat_spark.io.location import Location, PathLike
from dat_spark.lm.arpa import read_arpa
from dat_spark.tracking.pyfunc import log_model
from dat_spark.workflows.evaluate import train_crf
from dat_spark.workflows.runtime.corpora import Corpus, each_corpus, paths_of, session_of
from dat_spark.workflows.runtime.engine import ANY_SIZE, SMALL_BYTES
from dat_spark.workflows.runtime.job import Job, running
from dat_spark.workflows.runtime.saved import is_model, stated_in, with_answers


def learn(
    source: Corpus | None = None,
    target: Corpus | None = None,
    *,
    tagger: Any = None,
    language_model: PathLike | None = None,
    checkpoint: PathLike | None = None,
    model: PathLike | None = None,
    overwrite: bool = False,
    never: Words | None = None,
    force: Pairs | None = None,
    ban: Pairs | None = None,
    answers: PathLike | Model | pa.Table | None = None,
    check: Corpus | None = None,
    label_map: Renames = None,
    labelled: Corpus | None = None,
    encoder: PathLike | None = None,
    patterns: PatternList | None = None,
    budget: float | None = None,
    agreement: float | None = None,
    **options: Any,
) -> Model:
    """Learn to rewrite a target domain so that a frozen model understands it.

    Args:
        source: Text like that on which the frozen model was trained. It is optional. In Python, it
            may also be an Arrow, pandas or Spark table, or a list of lists of words.
        target: The text that the frozen model is to work on. Without it, the model adapts each
            sentence by itself.
        tagger: The frozen model: the name or folder of a spaCy, Hugging Face or UDPipe model, or
            FILE.py:FUNCTION. Give several to mix them, or one for each language, as in de=SPEC. In
            Python, it may also be a function or a loaded pipeline, a list of them, or a mapping
            from languages to them.
        language_model: An ARPA file with a language model, to use in place of one learned from
            `source`.
        checkpoint: A folder from which an interrupted run of the paper method resumes. By default
            it lies beside `model`.
        model: The folder to save the new model in.
        overwrite: Replace a model that is there. Its answers, labels and patterns are kept.
        never: A CSV file of words that must never be rewritten, under the header word. In Python,
            it may be the words themselves.
        force: A CSV file of rewrites that are always made, under the headers word and replacement.
            In Python, it may be the pairs themselves.
        ban: A CSV file of rewrites that are never made, under the headers word and replacement. In
            Python, it may be the pairs themselves.
        answers: A sheet of `dat-spark review` that you have filled in, or an earlier model. The new
            model gets its answers.
        check: A small labelled sample of the target. The settings that are safest on it are chosen,
            and if none helps, the model rewrites nothing.
        label_map: Treat two names of a type as the same, as in PERSON=PER,GPE=LOC. In Python, it
            may be a mapping.
        labelled: Sentences or documents of the target with correct labels, for the model to learn
            from. They may have types that the frozen model lacks.
        encoder: The name or folder of a Hugging Face encoder, from whose word vectors the labels
            are learned. A transformer that is the frozen model gives its own. Put onnx-int8: before
            the name to run it faster. With an encoder, `tagger` may be left out.
        patterns: A CSV file with a pattern or phrase in each row, and the type that its matches
            get: an entity type, O for none, or hide. In Python, it may be pairs of a regular
            expression and a type.
        budget: The share of the tokens, from 0 to 1, that the frozen model is to read. A small and
            fast model is trained to answer the rest.
        agreement: In place of `budget`, the F1, such as 95, that the answers are to have against
            those with no budget. In a stream the small model then goes on learning, so that the
            frozen model reads less and less.
        **options: The settings in docs/configuration.md, and the options of every job.

    Example:
        >>> model = learn(target="tickets.csv", tagger="en_core_web_sm")  # doctest: +SKIP
    """
    # Only settings that the user gave go on, since each then counts as the user's choice.
    given = {name: options.pop(name) for name in options.keys() & Settings.model_fields}
    given = {name: value for name, value in given.items() if value is not None}
    with running("learn", options, locals(), Settings.model_fields) as job:
        settings = Settings.of(**given)
        encoding = job.read_options().encoding
        control = read_control(never, force, ban, encoding)
        protect(
            [language_model, never, force, ban, patterns, None if is_model(answers) else answers]
        )
        if model is not None:
            FORMAT.require_free(model, overwrite)
        has_tagger = tagger is not None or encoder is not None
        _require_teachable(budget, agreement, has_tagger and target is not None)
        if labelled is not None and not has_tagger:
            raise ConfigError(
                "--labelled needs a frozen model or an encoder; give --tagger or --encoder"
            )
        scored, earlier = LabelMap.of(label_map), stated_in(model)
        sheets = [
            earlier.get("answers"),
            stated_in(answers).get("answers") if is_model(answers) else answers,
        ]
        pattern_list = (
            earlier.get("patterns", PATTERNS.empty_table())
            if patterns is None
            else read_patterns(patterns, encoding)
        )
        job.expect(
            [*each_corpus(source), target, check, *each_corpus(labelled)],
            small_bytes=ANY_SIZE if target is None else SMALL_BYTES,
        )
        if encoder is not None and labelled is None and "labels" not in earlier:
            raise ConfigError("--encoder is for learning from labels; give them with --labelled")
        frozen = with_encoders(tagger, encoder) if has_tagger else None
        imported = None if language_model is None else read_arpa(language_model)

        sources = [job.read(corpus, "source") for corpus in each_corpus(source)]
        style = job.options.tokenisation or (style_of(sources[0]) if sources else None)
        rows = None if target is None else job.read(target, "target", style)
        own_checkpoint, renames = _beside(model), renames_in(earlier.get("label_map"))
        renames |= scored.renames
        labels = _labels(job, labelled, earlier.get("labels"), LabelMap(renames), style)
        warn_if_split(control, style)
        report("Learning")
        lessons = Lessons(
            settings=settings,
            sources=sources,
            target=rows,
            tagger=frozen,
            tokenisation=style,
            language_model=imported,
            checkpoint=own_checkpoint if checkpoint is None else Path(checkpoint),
            labels=labels,
            label_map=renames,
            budget=budget,
            agreement=agreement,
            stated=with_patterns(with_control(UNADAPTED, control), pattern_list).parts,
        )
        lessons = within_caps(lessons, job.account)
        gold = None if check is None else job.read(check, "gold", style)

        def learned_from(lessons: Lessons, gold: Dataset | None) -> Model:
            if gold is None:
                return learn_model(lessons)
            # Only the settings that win are worth teaching to a student.
            unhurried = replace(lessons, budget=None, agreement=None)
            judged = lessons.tagger or train_crf(sources)
            best = checked(unhurried, learn_model(unhurried), gold, judged, scored)
            return with_student(best, lessons)

        if frozen is not None and frozen.by_language:
            learned = learn_languages(lessons, gold, learned_from)
        else:
            if frozen is not None and rows is not None and session_of(target) is None:
                warn_of_other_languages(rows, frozen)
            learned = learned_from(lessons, gold)
        # A label map that only scored the check is not the model's.
        is_used = labels is not None or isinstance(tagger, list | dict)
        label_table = label_map_table(renames) if is_used else None
        learned = replace(learned, labels=labels, label_map=label_table)
        for sheet in sheets:
            learned = with_answers(learned, sheet, encoding)
        stated = {
            "answers": learned.answers,
            "patterns": pattern_list,
            "labelled_sentences": labels,
        }
        job.summary |= {name: len(table) for name, table in stated.items() if table}

        if model is not None:
            learned.save(model, overwrite)
        if own_checkpoint is not None:
            shutil.rmtree(own_checkpoint, ignore_errors=True)
        job.log_parameters(learned.settings.model_dump())
        log_model(job.run, learned)
        methods = {own.settings.method for own in learned.by_language.values() or [learned]}
        job.summary |= {
            "model": model,
            "model_id": learned.id,
            "method": ", ".join(sorted(methods)),
        }
        job.summary |= {"word_pairs": len(learned.table), **learned.facts}
    return learned


def _require_teachable(budget: float | None, agreement: float | None, can_teach: bool) -> None:
    if budget is not None and agreement is not None:
        raise ConfigError("give --budget or --agreement, since each decides the other")
    if budget is not None and not 0 <= budget <= 1:
        raise ConfigError(f"--budget is {budget}; it is a share of the tokens, from 0 to 1")
    if agreement is not None and not 1 < agreement <= 100:
        raise ConfigError(f"--agreement is {agreement}; it is an F1 up to 100, such as 95")
    if (budget is not None or agreement is not None) and not can_teach:
        flag = "--budget" if agreement is None else "--agreement"
        raise ConfigError(f"{flag} needs the --tagger and the --target that teach the student")


def _labels(
    job: Job,
    labelled: Corpus | None,
    earlier: pa.Table | None,
    names: LabelMap,
    style: Style | None,
) -> pa.Table | None:
    """New labels are added to the earlier ones."""
    if labelled is None:
        return earlier
    files = [job.read(each, "gold", style).collect() for each in each_corpus(labelled)]
    new = with_types_renamed(corrected(files, Draw.beside(paths_of(labelled)), names).rows, names)
    return merged_labels([new] if earlier is None else [earlier, new])


def _beside(model: PathLike | None) -> Path | None:
    if model is None or not (place := Location.of(model).resolved()).is_local:
        return None
    return Path(place.parent, f".{place.name}.checkpoint")
