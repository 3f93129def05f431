"""The frame of every report: one HTML file that needs no network and runs no script.

A page is a template in `templates/` that extends `base.html` and fills the block `content`.
Everything given to a template is escaped. Whatever shows a sentence, word, name or group of the
user's corpus stands between `<!--text-->` and `<!--/text-->`, so that `without_text` can cut it.
"""

import base64
import io
import re
import warnings
from functools import cache

import jinja2
import matplotlib as mpl
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dat_spark import __version__

# Distinct under the common kinds of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444")

# Control characters, and those that change the direction of the text around them.
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_TEXT = re.compile("<!--text-->.*?<!--/text-->", re.DOTALL)


def render(template: str, title: str, **values: object) -> str:
    page = _environment().get_template(template).render(title=title, version=__version__, **values)
    return visible(page)


def without_text(page: str) -> str:
    """The page with its figures only, for a place that others read, such as an MLflow run."""
    return _TEXT.sub("", page)


def visible(text: str) -> str:
    return _INVISIBLE.sub("\N{REPLACEMENT CHARACTER}", text)


def shortened(text: str, length: int = 40) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def figure_label(text: str, length: int = 40) -> str:
    """Users' text for a figure, where two dollar signs would otherwise start a formula."""
    return visible(shortened(text, length)).replace("$", r"\$")


def with_dates(axes: Axes) -> Axes:
    """For a plot over time."""
    locator = dates.AutoDateLocator(minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def embedded(figure: Figure) -> str:
    """A figure as the `src` of an image, the same bytes on every run."""
    svg = io.BytesIO()
    # Text stays text, so the browser's fonts draw scripts that matplotlib's lack.
    with (
        mpl.rc_context({"svg.hashsalt": "dat_spark", "svg.fonttype": "none"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(svg, format="svg", bbox_inches="tight", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dat_spark.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"styled": format, "shortened": shortened}
    return environment
