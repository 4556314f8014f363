"""The diagnoser's classes, sources and hyperparameters."""

from dataclasses import dataclass

HEALTHY, NOT_RICE = "healthy", "not_rice"
MAIN_CLASSES = (HEALTHY, "bacterial_blight", "blast", "brown_spot", "tungro", "hispa", "sheath_blight")
RARE_CLASSES = ("bacterial_streak", "leaf_scald", "narrow_brown_spot", "neck_blast", "false_smut", "panicle_blight")
CLASSES = MAIN_CLASSES + RARE_CLASSES
CLASS_WEIGHTS = {HEALTHY: 1.8, NOT_RICE: 0.5, **dict.fromkeys(RARE_CLASSES, 0.2)}  # In training. Others have 1.
SOURCES = ("field", "lab", "hasan", "paddy", "web", "uci")
SIZE = 280  # A photo is diagnosed at about this many pixels squared.
BACKBONE = "facebook/dinov2-small"


@dataclass(frozen=True)
class Composition:
    """One kind of composed training picture."""

    chunks: int  # Of 256 pictures.
    zoom: tuple[float, float]
    cut_out: float  # The fraction whose subject is cut out and laid on another ground.
    blended: float  # The fraction whose lesions are blended onto a healthy leaf.
    colour: float  # The strength of changes of light and colour.
    class_only: float  # How often a diseased photo without lesion labels is drawn, against one with them.
    size: int = 224


COMPOSITIONS = (
    Composition(chunks=9, zoom=(0.7, 2.8), cut_out=0.35, blended=0.2, colour=0.7, class_only=0.7),
    Composition(chunks=9, zoom=(0.55, 2.4), cut_out=0.45, blended=0.45, colour=1.1, class_only=0.25),
)


@dataclass(frozen=True)
class Training:
    steps: int = 300
    composed: int = 14  # Pictures in a batch.
    photos: int = 2  # Whole photos in a batch.
    spread: float = 1.7  # The standard deviation of each feature that the head reads.
    rate: float = 4e-3
    weight_decay: float = 0.05
    lesion_weight: float = 0.7  # Of the loss on patches.
    source_prior: float = 1.5  # How far the logit of a class is lowered in a source that lacks it.
    composite_weight: float = 2.0  # How much more often a picture is drawn if its subject has left its setting.
    seed: int = 0
