import barsmith
from barsmith_cic.profiles import SkillEvaluation

SPLIT = 2400
COSTS = {"spread": 6, "commission": 0, "swap": 0, "deposit": 100_000, "device": "cpu"}
TERMS = {key: value for key, value in COSTS.items() if key != "device"}
SMALL = {"validation_folds": 1, "history": 4, "features": "candle"}


def quick(bars, name="quick", steps=10, settings=None, **options):
    settings = SMALL | {"min_evidence": -1e9} | (settings or {})
    options = COSTS | options
    return barsmith.train(
        "cic", bars[:SPLIT], name=name, settings=settings, steps=steps, progress=False, **options
    )


def report_of(model):
    return model.version.manifest.provenance.training


def evaluation_of(model):
    return SkillEvaluation.parse(report_of(model)["skills"]["survey"])
