import json
import subprocess
import sys
from xml.etree import ElementTree

from barsmith_cic.picture import picture
from barsmith_cic.profiles import Profile, SkillEvaluation

IDLE = Profile(
    skill=(0,), long=0, short=0, exposure=0, net_exposure=0, holding=None, stop_loss=None, take_profit=None
)
LONG = Profile(
    skill=(1,), long=1, short=0, exposure=0.5, net_exposure=0.5, holding=900, stop_loss=3, take_profit=70
)


def texts(content):
    return [element.text for element in ElementTree.fromstring(content).iter() if element.text]


def test_the_command_lists_and_draws_every_skill(trained, cli, tmp_path):
    listed = json.loads(cli("skills", "cic", "--json").stdout)
    assert (len(listed["skills"]), listed["collapse"]) == (64, [])
    result = cli("skills", "cic", "--out", tmp_path / "skills.svg")
    drawn = texts((tmp_path / "skills.svg").read_bytes())
    for line, skill in zip(result.stdout.splitlines()[1:], listed["skills"], strict=False):
        typed = line.split()[-1]
        assert typed in drawn
        assert [float(value) for value in typed.split(",")] == skill["skill"]


def test_the_command_needs_no_torch(trained):
    code = "import sys; sys.modules['torch'] = None; from barsmith.cli import main; main(['skills', 'cic'])"
    assert "Of 64 skills" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_the_command_refuses_other_models_and_formats(trained, rule, cli, tmp_path):
    for words, cause in ((["rule"], "has no skills"), (["cic", "--out", tmp_path / "a.png"], "end in .svg")):
        result = cli("skills", *words)
        assert result.exit_code == 1
        assert cause in result.stderr
    assert not (tmp_path / "a.png").exists()


def test_names_stay_text_and_a_collapse_is_drawn():
    title = "</text><script>alert('€')</script> & co"
    content = picture(title, SkillEvaluation(profiles=(IDLE, LONG), identified=0.5, identified_shuffled=0.5))
    assert title in texts(content)
    assert b"<script" not in content
    assert any("have collapsed (none is short" in text for text in texts(content))


def test_skills_on_one_side_count_as_collapsed_however_distinct():
    short = LONG.model_copy(update={"long": 0, "short": 1, "net_exposure": -0.5})
    one_sided, both = (
        SkillEvaluation(profiles=profiles * 32, identified=0.9, identified_shuffled=0)
        for profiles in ((LONG, IDLE), (LONG, short))
    )
    assert (one_sided.collapse, both.collapse) == (["none is short"], [])
    assert both.model_copy(update={"identified": 0.03}).collapse == ["their transitions look alike"]
