"""What is wrong with a target, or with one of its hosts, that is not wrong with the usual text.

One test judges every trait. Its share of the documents must have risen by more than chance gives,
by Fisher's exact test with Bonferroni's correction, and by enough to matter.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import pyarrow as pa
from scipy.stats import hypergeom

from dat_spark.divergence.profile import TOKENS, WHOLE
from dat_spark.divergence.traits import (
    DAY,
    DOCUMENTS,
    JUNK,
    RECORDS,
    TEXTS,
    TRAITS,
    Counts,
    Example,
    Key,
)

# At most so often does chance alone give a target any finding.
_FALSE_ALARM_RATE = 0.03
# A share matters once its odds have doubled. Days differ, and a large night would show any change.
_LEAST_ODDS = 2
_MOST_HOSTS, _FEWEST_DOCUMENTS = 100, 3
# A host has taken over if its share rose by the first. It is gone if it had the second, and has
# kept less than the third of that.
_TAKEOVER, _WORTH_MISSING, _REMAINDER = 0.2, 0.05, 0.2
_JUNK_SHARE, _FEWEST_DAYS = 1 / 3, 3

FINDING_ROWS = pa.schema(
    [
        *((name, pa.string()) for name in ("finding", "target", "group")),
        *((name, pa.float64()) for name in ("share", "usual")),
        *((name, pa.string()) for name in ("description", "since", "document")),
    ]
)


@dataclass(frozen=True)
class Finding:
    """`group` is a host, or None for the whole target. `key` is what was counted."""

    finding: str
    group: str | None
    share: float
    usual: float
    description: str
    key: Key
    # The first of the runs in a row that have had it, if an earlier one has.
    since: str | None = None
    example: Example | None = None

    def row(self, target: str) -> dict[str, object]:
        known = vars(self) | {"target": target, "document": self.example and self.example.document}
        return {name: known[name] for name in FINDING_ROWS.names}


class _Share(NamedTuple):
    part: int
    whole: int

    @property
    def value(self) -> float:
        return self.part / max(self.whole, 1)

    def rise_by_chance(self, usual: "_Share", least_rise: float) -> float:
        """The p-value of a rise that matters, and 1 for any other change."""
        now, before = self.value, usual.value
        has_doubled = now * (1 - before) >= _LEAST_ODDS * before * (1 - now)
        if not (usual.whole and self.part and has_doubled and now - before >= least_rise):
            return 1.0
        total, marked = self.whole + usual.whole, self.part + usual.part
        return float(hypergeom.sf(self.part - 1, total, marked, self.whole))


def findings_of(now: Counts, usual: Counts, earlier_sizes: Sequence[int] = ()) -> list[Finding]:
    """One for each kind and group, the whole first. `earlier_sizes` are earlier runs' records."""
    hosts = largest_hosts(now)
    groups = {WHOLE, *hosts}
    keys = sorted(key for key in now if key[0] in groups and key[1] in TRAITS)
    level = _FALSE_ALARM_RATE / (len(keys) + len(hosts) + 1)
    surest = sorted((_tested(key, now, usual, len(hosts)) for key in keys), key=lambda t: t[0])
    found = {(f.finding, f.group): f for chance, f in reversed(surest) if chance <= level}
    if not now[WHOLE, TEXTS, ""] and not found:
        found["", None] = Finding("empty pages", None, 1.0, 0.0, "it has no text", (WHOLE, "", ""))
    others = [*_of_hosts(now, usual, level), *_of_volume(now, usual, earlier_sizes)]
    return sorted(
        [*found.values(), *others, *_of_junk(now, usual)],
        key=lambda each: (each.group is not None, each.usual - each.share, each.key),
    )


def largest_hosts(counts: Counts) -> list[str]:
    sizes = [(-n, group) for (group, trait, _), n in counts.items() if group and trait == DOCUMENTS]
    return [host for size, host in sorted(sizes)[:_MOST_HOSTS] if -size >= _FEWEST_DOCUMENTS]


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def _tested(key: Key, now: Counts, usual: Counts, hosts: int) -> tuple[float, Finding]:
    group, name, value = key
    trait = TRAITS[name]

    def share_in(counts: Counts, group: str) -> _Share:
        return _Share(counts[group, name, value], counts[group, trait.among, ""])

    share, own, overall = share_in(now, group), share_in(usual, group), share_in(usual, WHOLE)
    chance = share.rise_by_chance(own, trait.least_rise)
    # A host's own past may be too short to be sure. Then all the usual text decides, unless that
    # past shows that the host has always been different.
    if group and (not own.whole or chance * hosts <= 0.1):
        chance = min(chance, share.rise_by_chance(overall, trait.least_rise))
    before = (own if own.whole else overall).value
    description = (
        f"{percent(share.value)} of the {share.whole:,} documents {trait.wording.format(value)}, "
        f"against {percent(before)} usually"
    )
    return chance, Finding(trait.finding, group or None, share.value, before, description, key)


def _of_hosts(now: Counts, usual: Counts, level: float) -> Iterator[Finding]:
    if not all(any(group for group, _, _ in counts) for counts in (now, usual)):
        return
    for host in dict.fromkeys([*largest_hosts(now), *largest_hosts(usual)]):
        key = host, DOCUMENTS, ""
        share, before = (_Share(each[key], each[WHOLE, DOCUMENTS, ""]) for each in (now, usual))
        is_gone = before.value >= _WORTH_MISSING and share.value < _REMAINDER * before.value
        chance = before.rise_by_chance(share, 0) if is_gone else 1
        if min(chance, share.rise_by_chance(before, _TAKEOVER)) <= level:
            description = (
                f"the host has {percent(share.value)} of the documents, against "
                f"{percent(before.value)} usually"
            )
            kind = "host gone" if is_gone else "host taken over"
            yield Finding(kind, host, share.value, before.value, description, key)


def _of_volume(now: Counts, usual: Counts, sizes: Sequence[int]) -> Iterator[Finding]:
    """Its `share` is the size as a multiple of the usual. With no earlier run, days stand in."""
    days, usual_days = ([n for k, n in c.items() if k[:2] == (WHOLE, DAY)] for c in (now, usual))
    if not sizes and 0 < len(days) < _FEWEST_DAYS <= len(usual_days):
        sizes = usual_days
    if not sizes:
        return
    # The fewer runs there are, the less is known of their spread.
    size, factor, typical = now[WHOLE, RECORDS, ""], 2 ** (1 + 1 / len(sizes)), median(sizes)
    is_beyond_chance = (size - typical) ** 2 > 9 * (size + typical)
    if is_beyond_chance and not min(sizes) / factor <= size <= max(sizes) * factor:
        description = f"{size:,} documents came, against {typical:,.0f} usually"
        yield Finding("volume", None, size / max(typical, 1), 1.0, description, (WHOLE, "", ""))


def _of_junk(now: Counts, usual: Counts) -> Iterator[Finding]:
    """No test of shares can see a single page, but one of junk may be most of a night's tokens."""

    def largest(counts: Counts) -> tuple[float, Key]:
        pages = [(n, key) for key, n in counts.items() if key[1] == JUNK]
        tokens, key = max(pages, default=(0, (WHOLE, JUNK, "")))
        return tokens / max(counts[WHOLE, TOKENS, ""], 1), key

    (share, key), (before, _) = largest(now), largest(usual)
    if share >= max(_JUNK_SHARE, 2 * before):
        description = f"one page of code or error messages is {percent(share)} of the tokens"
        yield Finding("junk page", key[0] or None, share, before, description, key)
