"""The skills as one SVG file, with no script and no link. Every word in it is an XML text node."""

import math
from collections.abc import Callable, Sequence
from textwrap import wrap
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from barsmith_cic.profiles import HEADINGS, Profile, SkillEvaluation

WIDTH, MARGIN, LINE = 1000, 64, 18
PLOT_WIDTH, PLOT_HEIGHT = 400, 320
COLUMNS = (0, 40, 330, 410, 490, 570, 650, 740)  # of the table; the gap holds each skill's bar
BAR_CENTRE, BAR_REACH = 210, 95
COLOURS = {"long": "#0072b2", "short": "#d55e00", "two-way": "#8e5aa8", "flat": "#707070"}


class Axis(NamedTuple):
    title: str
    value: Callable[[Profile], Any]
    ticks: Sequence[float]
    scale: Callable[[float], float] = float

    def share(self, value: float) -> float:
        low, high = self.scale(self.ticks[0]), self.scale(self.ticks[-1])
        return min(max((self.scale(value) - low) / (high - low), 0), 1)


def picture(title: str, evaluation: SkillEvaluation) -> bytes:
    svg = Element(
        "svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif", "font-size": "12"}
    )
    _add(svg, "rect", width="100%", height="100%", fill="white")
    _add(svg, "text", title, x=MARGIN, y=40, font_size=20, font_weight="bold")
    top = 66
    for paragraph, colour in ((evaluation.describe(), "black"), (evaluation.warning or "", "#b00020")):
        for line in wrap(paragraph, 135):
            _add(svg, "text", line, x=MARGIN, y=top, fill=colour)
            top += LINE
    for place, (kind, colour) in enumerate(COLOURS.items()):
        _add(svg, "circle", cx=MARGIN + 6 + 90 * place, cy=top + 4, r=6, fill=colour)
        _add(svg, "text", kind, x=MARGIN + 18 + 90 * place, y=top + 8)

    position = Axis("Mean position (1 is the largest buy)", lambda p: p.net_exposure, (-1, -0.5, 0, 0.5, 1))
    holding = Axis("Holding time, bars", lambda p: p.holding, (1, 3, 10, 30, 100, 300), math.log)
    stop = _from_zero("Stop-loss, ATRs", lambda p: p.stop_loss, evaluation)
    take = _from_zero("Take-profit, ATRs", lambda p: p.take_profit, evaluation)
    _scatter(svg, MARGIN, top + 32, position, holding, evaluation)
    _scatter(svg, WIDTH - PLOT_WIDTH - 40, top + 32, stop, take, evaluation)
    height = _table(svg, top + PLOT_HEIGHT + 112, evaluation) + 24
    svg.attrib |= {"width": str(WIDTH), "height": str(height), "viewBox": f"0 0 {WIDTH} {height}"}
    return bytes(tostring(svg, encoding="utf-8", xml_declaration=True))


def _from_zero(title: str, value: Callable[[Profile], Any], evaluation: SkillEvaluation) -> Axis:
    most = max(value(profile) or 1 for profile in evaluation.profiles)
    step = math.ceil(most / 6)
    return Axis(title, value, range(0, math.ceil(most) + step, step))


def _scatter(svg: Element, left: int, top: int, across: Axis, up: Axis, evaluation: SkillEvaluation) -> None:
    plot = _add(svg, "g", transform=f"translate({left} {top})", text_anchor="middle")

    def x(value: float) -> float:
        return round(PLOT_WIDTH * across.share(value), 1)

    def y(value: float) -> float:
        return round(PLOT_HEIGHT * (1 - up.share(value)), 1)

    for tick in across.ticks:
        _add(plot, "line", x1=x(tick), x2=x(tick), y1=0, y2=PLOT_HEIGHT, stroke="#ddd")
        _add(plot, "text", f"{tick:g}", x=x(tick), y=PLOT_HEIGHT + 22)
    for tick in up.ticks:
        _add(plot, "line", x1=0, x2=PLOT_WIDTH, y1=y(tick), y2=y(tick), stroke="#ddd")
        _add(plot, "text", f"{tick:g}", x=-10, y=y(tick) + 4, text_anchor="end")
    _add(plot, "text", across.title, x=PLOT_WIDTH / 2, y=PLOT_HEIGHT + 42)
    _add(plot, "text", up.title, transform=f"translate(-42 {PLOT_HEIGHT / 2}) rotate(-90)")
    for number, profile in enumerate(evaluation.profiles, 1):
        if profile.holding:  # a skill that never trades is not drawn
            at_x, at_y = x(across.value(profile)), y(up.value(profile))
            _add(plot, "circle", cx=at_x, cy=at_y, r=8, fill=COLOURS[profile.kind], stroke="white")
            _add(plot, "text", str(number), x=at_x, y=at_y + 3, fill="white", font_size=9)


def _table(svg: Element, top: int, evaluation: SkillEvaluation) -> int:
    """Returns where it ends."""
    for column, heading in zip(COLUMNS, HEADINGS, strict=True):
        _add(svg, "text", heading, x=MARGIN + column, y=top, font_weight="bold")
    centre = MARGIN + BAR_CENTRE
    _add(svg, "text", "Mean position", x=centre, y=top, font_weight="bold", text_anchor="middle")
    bottom = top + LINE * len(evaluation.profiles)
    _add(svg, "line", x1=centre, x2=centre, y1=top + 6, y2=bottom + 4, stroke="#999")
    for profile, cells in zip(evaluation.profiles, evaluation.rows(), strict=True):
        top += LINE
        reach = round(BAR_REACH * profile.net_exposure, 1)
        bar = {"x": centre + min(reach, 0), "y": top - 10, "width": abs(reach), "height": 11}
        _add(svg, "rect", None, **bar, fill=COLOURS[profile.kind])
        for column, cell in zip(COLUMNS, cells, strict=True):
            _add(svg, "text", cell, x=MARGIN + column, y=top)
    return top


def _add(parent: Element, tag: str, text: str | None = None, **attributes: object) -> Element:
    element = SubElement(
        parent, tag, {key.replace("_", "-"): str(value) for key, value in attributes.items()}
    )
    element.text = text
    return element
