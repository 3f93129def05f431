"""Words that a line's end broke, and names that it parted."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools
from dat_spark.adaptation.methods.repair.case_model import CaseModel
from dat_spark.adaptation.methods.repair.cases import matching
from dat_spark.adaptation.views import NO_EDITS, Edits, View, joins
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.tokeniser import HYPHENS

# Scanners and typesetters put these only where a line's end broke a word.
_BREAKS = r"\x{ac}\x{ad}\x{2e17}"
# A shorter line is likelier a heading or a signature than a part of a sentence.
_FEWEST_TOKENS = 5


def rejoined(view: View, text: Encoded, source: CaseModel) -> Edits:
    """Away from a line's end, a plain hyphen goes only if the whole is commoner than a part."""
    is_mark, ends_in_mark, starts_word, is_sure, is_small, is_upper = (
        matching(text.words, pattern)[text.ids]
        for pattern in (
            f"^[{HYPHENS}]$",
            rf"\pL[{HYPHENS}]$",
            r"^\pL",
            f"[{_BREAKS}]$",
            r"^\p{Ll}",
            r"^\p{Lu}+$",
        )
    )
    before, after = (text.neighbours(starts_word.astype(np.int64), s, 0) > 0 for s in (-1, 1))
    marks = np.flatnonzero(after & (ends_in_mark | is_mark & before))
    if not len(marks):
        return NO_EDITS
    starts, stops = marks - is_mark[marks], marks + 2
    left = pc.replace_substring_regex(text.tokens.take(starts), f"[{HYPHENS}]$", "")
    right = text.tokens.take(marks + 1)
    joined = pc.binary_join_element_wise(left, right, "")
    whole, *parts = (source.counts(pc.utf8_lower(form)) for form in (joined, left, right))

    ends_line = matching(view.original_spaces.take(view.starts[marks + 1]), r"[\r\n]")
    ends_line &= ~is_mark[marks] | np.array(pc.equal(view.spaces.take(marks), ""), bool)
    is_commoner = whole > np.minimum(*parts)
    may_go_on = is_small[marks + 1] | ends_line & is_upper[marks + 1] & is_upper[starts]
    is_broken = is_sure[marks] | may_go_on & (is_commoner | ends_line & (np.minimum(*parts) == 0))
    # A hyphen that belongs to the word stays, and the line's end goes.
    words = pc.if_else(is_broken, joined, pc.binary_join_element_wise(left, right, "-"))
    is_edit = is_broken | ends_line
    return joins(starts[is_edit], stops[is_edit], words.filter(is_edit))


def unwrapped(view: View, text: Encoded) -> tuple[View, Bools]:
    """Without the line ends that may lie inside a name, and the sentences on both sides of them."""
    rows = np.flatnonzero((text.lengths[:-1] >= _FEWEST_TOKENS) & (text.lengths[1:] > 0)) + 1
    if not len(firsts := text.offsets[rows]):
        return view, np.zeros(len(text), bool)
    is_name = matching(text.words, r"^\p{Lu}\pL+$")[text.ids]
    is_joined = (
        matching(view.spaces.take(firsts), r"^ *\r?\n *$") & is_name[firsts - 1] & is_name[firsts]
    )
    is_changed = np.zeros(len(text), bool)
    is_changed[rows[is_joined]] = is_changed[rows[is_joined] - 1] = True
    is_space = np.zeros(len(text.ids), bool)
    is_space[firsts[is_joined]] = True
    return replace(view, spaces=pc.if_else(is_space, " ", view.spaces)), is_changed
