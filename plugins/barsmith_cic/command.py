from pathlib import Path

import click

from barsmith import InputError, write_atomically
from barsmith.cli.output import json_option, report, table
from barsmith_cic.picture import picture
from barsmith_cic.profiles import HEADINGS, STAGE, SkillEvaluation
from barsmith_cic.reuse import with_skills


@click.command("skills")
@click.argument("model")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE.svg", help="Draw them as well."
)
@json_option
def command(model: str, out: Path | None, as_json: bool) -> None:
    """What 64 of MODEL's skills did on its validation bars: direction, exposure, holding time and stops."""
    if out and out.suffix.lower() != ".svg":
        raise InputError(f"The picture is an SVG file, so its name must end in .svg, unlike {out}.")
    version = with_skills(model)
    card, figures = version.manifest.card, version.manifest.provenance.training[STAGE]
    found = SkillEvaluation.parse(figures["survey"])
    lines = [table([HEADINGS, *found.rows()]), "", found.describe(), *filter(None, [found.warning])]
    if out:
        write_atomically(out, picture(f"Skills of {version} on {card.symbol.name} {card.timeframe}", found))
        lines.append(f"Wrote {out}.")
    result = found.model_dump(exclude={"profiles"}) | {
        "name": version.name,
        "version": version.number,
        "collapse": found.collapse,
        "skills": [profile.model_dump() | {"kind": profile.kind} for profile in found.profiles],
    }
    report(result, "\n".join(lines), as_json)
