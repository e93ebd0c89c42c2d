"""A self-contained HTML page, made of plain records. Every string in them is shown as text."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING
from urllib.parse import quote

import jinja2

from cachefit.report.tables import Table, Tone

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Picture:
    """An embedded image. `description` is for readers who cannot see it."""

    uri: str
    description: str
    caption: str = ""

    @classmethod
    def of(cls, figure: "Figure", description: str, caption: str = "") -> "Picture":
        from cachefit.report.figures import svg

        return cls.from_bytes(svg(figure).encode(), "image/svg+xml", description, caption)

    @classmethod
    def from_bytes(cls, content: bytes, media_type: str, description: str, caption: str = "") -> "Picture":
        return cls(f"data:{media_type};base64,{base64.b64encode(content).decode()}", description, caption)


@dataclass(frozen=True)
class Note:
    """A boxed remark, such as a warning or a verdict; `label` opens it in bold."""

    label: str
    text: str
    tone: Tone = ""


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Facts:
    """Named values in two columns."""

    values: Mapping[str, str]
    title: str = ""


@dataclass(frozen=True)
class Card:
    """One answer: the question, a short value in large type, the reason, and perhaps a command."""

    label: str
    value: str
    text: str = ""
    tone: Tone = ""
    command: str = ""


@dataclass(frozen=True)
class Beside:
    """Blocks side by side, as far as the window's width allows."""

    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Folded:
    """Blocks that stay hidden until the reader opens them."""

    summary: str
    blocks: Sequence["Block"]


Block = str | Table | Picture | Note | Code | Facts | Card | Beside | Folded
"""A string is a paragraph."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    """`finding` is the one sentence to take away; `lead` follows it, before the list of sections."""

    title: str
    finding: str
    sections: Sequence[Section]
    subtitle: str = ""
    lead: Sequence[Block] = ()


def render(page: Page) -> str:
    return _template().render(page=page, version=version("cachefit"))


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cachefit.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(kind=lambda block: type(block).__name__, path=quote)
    return environment.get_template("page.html.jinja")
