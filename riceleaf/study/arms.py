"""The arms that a study can compare, and their variants, such as `gan_lesions:share=0.25,finish=0.2`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from riceleaf.pipeline.plan import GAN, STANDARD, SYNTHETIC, UNFILTERED, Arm, Source
from riceleaf.pipeline.presets import ARM_KINDS, Preset
from riceleaf_tools.util.errors import UserError, suggest

GAN_OF_LESIONS = "lesion_gan"
LIMITS = {"share": (0.01, 0.99), "finish": (0, 0.99), "truncation": (0.01, 2), "teacher": (0.01, 1), "filter": (0, 1)}
OPTIONS = {
    "gan_unfiltered": ("truncation", "teacher", "share", "finish"),
    "gan_filtered": ("truncation", "teacher", "share", "finish"),
    "real_lesions": ("share", "finish"),
    "gan_lesions": ("truncation", "filter", "share", "finish"),
}
OF_THE_IMAGES = ("truncation", "teacher", "filter")  # Arms that differ only in the others share their images.


@dataclass(frozen=True)
class Choice:
    kind: str
    options: dict[str, float]

    @staticmethod
    def parse(text: str) -> "Choice":
        kind, _, rest = "".join(text.lower().replace("-", "_").split()).partition(":")
        if kind not in ARM_KINDS:
            raise UserError(f"--arm {text}: the arms are {', '.join(ARM_KINDS)}.{suggest(kind, ARM_KINDS)}")
        options = {}
        allowed = OPTIONS.get(kind, ())
        for name, _, value in (pair.partition("=") for pair in filter(None, rest.split(","))):
            if name not in allowed:
                known = ", ".join(allowed) or "no options"
                raise UserError(f"--arm {text}: {kind} takes {known}, but not {name}.{suggest(name, allowed)}")
            low, high = LIMITS[name]
            number = float(value) if value.replace(".", "", 1).isdecimal() else math.nan
            if not low <= number <= high or (name == "filter" and number not in (0, 1)):
                raise UserError(f"--arm {text}: {name} must be {low} {'or' if name == 'filter' else 'to'} {high}")
            options[name] = number
        return Choice(kind, {name: options[name] for name in allowed if name in options})

    def name(self, shown: Sequence[str] = tuple(LIMITS)) -> str:
        return "_".join([self.kind, *(f"{name}{value:g}" for name, value in self.options.items() if name in shown)])

    @property
    def needs_lesions(self) -> bool:
        return self.kind.endswith("_lesions")

    def source(self, preset: Preset, count: int | None) -> Source:
        gan = None if self.kind == "real_lesions" else GAN_OF_LESIONS if self.needs_lesions else GAN
        source = Source(gan, self.needs_lesions, count or preset.count, preset.threshold, preset.top_up)
        source = replace(source, truncation=self.options.get("truncation"), teacher=self.options.get("teacher"))
        if self.options.get("filter", self.kind != "gan_unfiltered"):
            return replace(source, keep_copies=preset.keep_copies)
        return replace(source, threshold=UNFILTERED, keep_copies=True)


def build(choices: Sequence[Choice], preset: Preset, count: int | None) -> tuple[dict[str, Arm], dict[str, Source]]:
    """The standard arm comes first, asked for or not, since the others are set against it."""
    arms = {STANDARD: Arm()}
    sources = {}
    for choice in choices:
        if choice.kind not in OPTIONS:
            arms[choice.kind] = Arm(augment=choice.kind == STANDARD)
            continue
        sources[name := f"{SYNTHETIC}_{choice.name(OF_THE_IMAGES)}"] = choice.source(preset, count)
        fraction = choice.options.get("share", preset.synthetic_fraction)
        finish = choice.options.get("finish", preset.finish)
        arms[choice.name()] = Arm(name, synthetic_fraction=fraction, finish=finish)
    return arms, sources
