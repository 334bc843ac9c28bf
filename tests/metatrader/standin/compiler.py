"""Building an MQL5 program with g++. That it builds does not show that MetaEditor would build it."""

import hashlib
import re
import subprocess
from pathlib import Path

from tests.metatrader.standin import constants

HERE = Path(__file__).parent
TOKENS = re.compile(r"""//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""")
NOT_MQL5 = {
    "a word that only C++ has": r"\b(auto|goto|try|catch|throw|nullptr|using|constexpr|inline|unsigned|std|"
    r"static_cast|and|or|not|size_t|long long)\b",
    "a word that MQL5 reserves, as a name": r"(?<!input )\b(color|group|pack|matrix|vector|complex|sinput|"
    r"export|interface|final)\b|(?<!^)\binput\b",
    "a C++ operator": r"->|::|\[&|\[=",
    "a function of the C library": r"\b(?!(?:if|for|while|switch|return|sizeof)\b)[a-z_]+\(",
    "a local reference": r"^ +(?:const )?\w+ &\w+ =",
    "an array passed by value": r"[(,] *(?:const )?\w+ \w+\[\]",
    "an array that starts from variables": r"\[\] = \{[^}]*\b[a-z_]",
    "a condition that MQL5's preprocessor lacks": r"^#(if |elif|pragma)",
    "a suffix on a number": r"\b\d+(?:[uUlL]+)\b",
    "a name over 63 characters": r"\w{64}",
    "a string that goes on in another": r'""\s+""',
}
REWRITES = [
    (r"^#property.*|^input group .*", ""),
    (r"^#resource (.*) as uchar (\w+)\[\]", r"RESOURCE(\1, \2)"),
    (r"^input (\w+) (\w+) = (.*);", r"INPUT(\1, \2, \3)"),
    (r"(\w+) &(\w+)\[\]", r"Array<\1> &\2"),
    (r"(\w+) (\w+)\[\]", r"Array<\1> \2"),
    (r"^( *)(?!return)(\w+) (\w+)\[(\d+)\];", r"\1Fixed<\2, \4> \3;"),
]
# MetaEditor warns of narrowing, hidden names and unused variables, so those are errors here.
FLAGS = "-std=c++20 -shared -fPIC -fno-gnu-unique -Wl,-Bsymbolic -Werror -Wall -Wshadow -Wconversion"


def build(source, include, folder, optimise=0):
    """The library for `source`, kept in `folder` under the hash of what was compiled."""
    body = _translate(Path(source), Path(include), set())
    events = ["EVENT(load, for (auto loader : loaders) loader())"]
    for kind, name, takes in re.findall(r"^(int|void) (On\w+)\((.*)\)", body, re.MULTILINE):
        call = f"{'*result = ' if kind == 'int' else ''}{name}({'0' if takes else ''})"
        events.append(f"EVENT(call_{name}, {call})")
    text = "\n".join([constants.as_cpp(), "#include <terminal.h>", body, *events])
    library = Path(folder) / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.so"
    if not library.exists():
        command = ["g++", *FLAGS.split(), f"-O{optimise}", "-isystem", HERE, "-o", library, "-x", "c++", "-"]
        built = subprocess.run([*command, *_poisoning()], input=text, capture_output=True, text=True)
        assert built.returncode == 0, built.stderr[:6000]
    return library


def check_dialect(text, name):
    """Refuse C++ that g++ would take and MetaEditor would not."""
    code = TOKENS.sub(lambda found: "" if found[0].startswith("//") else '""', text)
    for fault, pattern in NOT_MQL5.items():
        found = re.search(pattern, code, re.MULTILINE)
        assert not found, f"{name} has {fault}: {found[0]!r}"


def _poisoning():
    """MQL5 leaves locals uninitialised; newer compilers can fill them with junk."""
    version = subprocess.run(["g++", "-dumpversion"], capture_output=True, text=True).stdout
    return ["-ftrivial-auto-var-init=pattern"] if int(version.partition(".")[0]) >= 12 else []


def _translate(path, include, seen):
    if path in seen:
        return ""
    seen.add(path)
    text = path.read_text("utf-8-sig")
    check_dialect(text, path.name)
    lines = []
    for number, line in enumerate(text.splitlines(), 1):
        if found := re.fullmatch(r'#include (["<])(.*)[">]', line):
            inner = _translate((path.parent if found[1] == '"' else include) / found[2], include, seen)
            lines += [inner, f'#line {number + 1} "{path.name}"']
            continue
        line = TOKENS.sub(
            lambda found: {"/": "", '"': f"string(u{found[0]})", "'": found[0]}[found[0][0]], line
        )
        for pattern, replacement in REWRITES:
            line = re.sub(pattern, replacement, line)
        lines.append(line)
    return "\n".join([f'#line 1 "{path.name}"', *lines])
