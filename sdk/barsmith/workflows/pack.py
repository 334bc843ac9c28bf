"""A version as one zip file, to move it to another machine with its verdicts and trials."""

import zipfile
from pathlib import Path

from barsmith.core.errors import CorruptError, InputError
from barsmith.core.storage import replacing, sha256
from barsmith.core.stored import lines_in, opened, text_in
from barsmith.registry.evaluations import WALKFORWARD_KEY, EvaluationRecord, adopt, evaluations_of
from barsmith.registry.manifest import Manifest
from barsmith.registry.model import Model, verify
from barsmith.registry.trials import Trial
from barsmith.registry.versions import MANIFEST_FILE, MODEL_FILE, WEIGHTS_FILE, Registry, Version
from barsmith.workflows.walkforward_record import FACTS_FILE, WalkForwardRecord

LARGEST_FILE = 2**30
VERDICTS_FILE, TRIALS_FILE = "verdicts.jsonl", "trials.jsonl"


def pack(version: Version, out: Path) -> None:
    verify(version)
    verdicts = evaluations_of(version)
    trials = {other.model_dump_json() for found in verdicts for other in found.trial.overlapping()}
    with replacing(out) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in (MANIFEST_FILE, *version.manifest.files):
            archive.write(version.folder / file, file)
        archive.writestr(VERDICTS_FILE, "\n".join(found.model_dump_json() for found in verdicts))
        archive.writestr(TRIALS_FILE, "\n".join(sorted(trials)))
        if history := WalkForwardRecord.of(version):
            history.write(archive)


def unpack(path: Path, name: str | None = None) -> Version:
    """Add a packed version, under its own number if it can be. Unpacking twice adds nothing."""
    with opened(path, "not a whole file written by `barsmith models pack`") as archive:
        if any(entry.file_size > LARGEST_FILE for entry in archive.infolist()):
            raise InputError(f"{path} holds a file over the limit of {LARGEST_FILE >> 30} GiB.")
        manifest = Manifest.read(text_in(archive, MANIFEST_FILE), f"The manifest in {path}")
        files = {file: archive.read(file) for file in (MODEL_FILE, WEIGHTS_FILE) if file in manifest.files}
        verdicts = [
            EvaluationRecord.read(line, f"A verdict in {path}") for line in lines_in(archive, VERDICTS_FILE)
        ]
        trials = [Trial.read(line, f"A trial in {path}") for line in lines_in(archive, TRIALS_FILE)]
        history = WalkForwardRecord.read(archive) if FACTS_FILE in archive.namelist() else None
    hashes = {file: sha256(content) for file, content in files.items()}
    if hashes != manifest.files or MODEL_FILE not in files or Model(files[MODEL_FILE]).card != manifest.card:
        raise CorruptError(f"{path} is damaged: its files do not match its manifest.")
    for trial in trials:
        trial.record()
    adopt(hashes[MODEL_FILE], verdicts)
    version = _added(name or manifest.name, files, manifest)
    if history and not WalkForwardRecord.of(version):
        history.unpacked().save(version)
    return version


def _added(name: str, files: dict[str, bytes], manifest: Manifest) -> Version:
    registry = Registry()
    for version in registry.versions(name) if name in registry.names() else ():
        if _identity(version.manifest) == _identity(manifest):
            return version
    return registry.publish(name, files, manifest.card, manifest.provenance, origin=manifest)


def _identity(manifest: Manifest) -> tuple[object, ...]:
    """One file can come from trainings at different costs, and from different walk-forwards."""
    return manifest.files, manifest.provenance.terms, manifest.provenance.training.get(WALKFORWARD_KEY)
