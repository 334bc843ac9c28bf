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
    card, evaluation = (
        version.manifest.card,
        SkillEvaluation.parse(version.manifest.provenance.training[STAGE]["survey"]),
    )
    lines = [
        table([HEADINGS, *evaluation.rows()]),
        "",
        evaluation.describe(),
        *filter(None, [evaluation.warning]),
    ]
    if out:
        write_atomically(
            out, picture(f"Skills of {version} on {card.symbol.name} {card.timeframe}", evaluation)
        )
        lines.append(f"Wrote {out}.")
    result = evaluation.model_dump(exclude={"profiles"}) | {
        "name": version.name,
        "version": version.number,
        "collapse": evaluation.collapse,
        "skills": [profile.model_dump() | {"kind": profile.kind} for profile in evaluation.profiles],
    }
    report(result, "\n".join(lines), as_json)
