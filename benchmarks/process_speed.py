"""Speed in one process on one core, against the yardstick and the `kenlm` package.

taskset -c 0 python benchmarks/process_speed.py

Times are the processor's, summed over the six gene pairs. Each is the best of three after a
warm-up, but the yardstick's are of one run. Memory is the peak of a new process that does the job
once on mouse to human.
"""

import sys
import tempfile
import time
from collections import Counter
from functools import partial
from itertools import permutations
from pathlib import Path

from harness import CORPORA, best_time, measured, print_table, yardstick

DOMAINS = ("mouse", "bacteria", "human")
METHODS = {"paper": {"method": "paper", "top_k": "all"}, "pooled": {}}
FILES = {domain: CORPORA / "genes" / domain / "a.conll" for domain in DOMAINS}

_ONE_JOB = """if True:
    import sys
    job, source, target, yardstick = sys.argv[1:]
    if job.startswith("yardstick"):
        sys.path.append(yardstick)
        from frozen_crf import FrozenCrf, read
        crf = FrozenCrf(read(source), retrain=job.endswith("learn"))
        if job.endswith("translate"):
            [crf.tag([word for word, _ in sentence]) for sentence in read(target)]
    else:
        import dat_spark
        method, _, step = job.partition(" ")
        if step == "learn":
            settings = {"method": "paper", "top_k": "all"} if method == "paper" else {}
            dat_spark.learn(dat_spark.read(source), dat_spark.read(target), **settings).save(method)
        else:
            dat_spark.load(method).translate(dat_spark.read(target)["tokens"])
    print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


best = partial(best_time, clock=time.process_time)


def once(work):
    started = time.process_time()
    return work(), time.process_time() - started


def main() -> None:
    import kenlm

    import dat_spark
    from dat_spark.lm.arpa import write_arpa

    frozen, folder = yardstick(), tempfile.TemporaryDirectory()
    corpora = {domain: dat_spark.read(path) for domain, path in FILES.items()}
    trained = {d: once(partial(frozen.FrozenCrf, frozen.read(FILES[d]), True)) for d in DOMAINS}
    seconds, tokens, quiet = Counter(), 0, kenlm.Config()
    quiet.show_progress, quiet.arpa_complain = False, kenlm.ARPALoadComplain.NONE
    for source, target in permutations(DOMAINS, 2):
        array = corpora[target]["tokens"].combine_chunks()
        sentences, (crf, training) = array.to_pylist(), trained[source]
        tokens += len(array.flatten())
        seconds["yardstick learn"] += training
        seconds["yardstick translate"] += once(partial(list, map(crf.tag, sentences)))[1]
        for name, settings in METHODS.items():
            learn = partial(dat_spark.learn, corpora[source], corpora[target], **settings)
            seconds[f"{name} learn"] += best(learn, 3 if name == "paper" else 1)
            model = learn()
            seconds[f"{name} translate"] += best(partial(model.translate, array))
        arpa = Path(folder.name, "lm.arpa")
        write_arpa(model.language_model, arpa, overwrite=True)
        score, lines = kenlm.Model(str(arpa), quiet).score, list(map(" ".join, sentences))
        seconds["kenlm"] += best(lambda: list(map(score, lines)))  # noqa: B023
        seconds["ours"] += best(partial(model.language_model.score, array))

    def row(system: str, step: str) -> list[object]:
        job = f"{system} {step}"
        paths = [FILES["mouse"], FILES["human"], Path(frozen.__file__).parent]
        kilobytes = int(
            measured([sys.executable, "-c", _ONE_JOB, job, *paths], Path(folder.name)).output
        )
        return [
            system,
            seconds[job],
            seconds[f"yardstick {step}"] / seconds[job],
            kilobytes // 1000,
        ]

    header = ["System", "Seconds", "Times the yardstick's speed", "Peak MB"]
    titles = {
        "learn": "Learning, or training",
        "translate": f"Translating, or tagging, {tokens:,} tokens",
    }
    for step, title in titles.items():
        print_table(title, header, (row(system, step) for system in ["yardstick", *METHODS]))
    rows = [[name, tokens / seconds[name] / 1e6] for name in ("kenlm", "ours")]
    print_table("Scoring sentences", ["Language model", "Million tokens a second"], rows)


if __name__ == "__main__":
    main()
