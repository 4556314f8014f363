"""FID, KID, precision and recall between two sets of feature rows. All work on fewer images than features."""

import numpy as np
from scipy.spatial.distance import cdist

NEIGHBOURS = 3


def fid(real: np.ndarray, fake: np.ndarray) -> float:
    """Haruna 2023, equation 15.

    With Σ = AᵀA, the trace of (Σ_r Σ_g)^½ is the sum of the singular values of A_r A_gᵀ. That needs no matrix
    square root, so singular covariances do no harm.
    """
    real = real.astype(np.float64)
    fake = fake.astype(np.float64)
    a, b = (np.asarray(np.linalg.qr((x - x.mean(0)) / np.sqrt(len(x) - 1), mode="r")) for x in (real, fake))
    cross = np.linalg.svd(a @ b.T, compute_uv=False).sum()
    return max(
        float(np.square(real.mean(0) - fake.mean(0)).sum() + np.square(a).sum() + np.square(b).sum() - 2 * cross), 0
    )


def kid(real: np.ndarray, fake: np.ndarray, subsets: int = 100, subset_size: int = 1000) -> float:
    """Unbiased squared MMD with the kernel (x·y / d + 1)³ (Bińkowski and others, 2018), averaged over subsets."""
    real = real.astype(np.float64)
    fake = fake.astype(np.float64)
    rng = np.random.default_rng(0)
    m = min(len(real), len(fake), subset_size)
    width = real.shape[1]
    within_real, within_fake, between = (
        (x @ y.T / width + 1) ** 3 for x, y in ((real, real), (fake, fake), (real, fake))
    )
    estimates = []
    for _ in range(subsets):
        r, f = (np.isin(np.arange(len(x)), rng.choice(len(x), m, replace=False)).astype(float) for x in (real, fake))
        within = sum(chosen @ k @ chosen - k.diagonal() @ chosen for chosen, k in ((r, within_real), (f, within_fake)))
        estimates.append(within / (m * (m - 1)) - 2 * (r @ between @ f) / m**2)
    return float(np.mean(estimates))


def coverage(reference: np.ndarray, probes: np.ndarray) -> float:
    """The share of `probes` inside some reference's ball to its third neighbour (Kynkäänniemi and others, 2019)."""
    radii = np.partition(cdist(reference, reference), NEIGHBOURS, axis=1)[:, NEIGHBOURS]
    return float((cdist(probes, reference) <= radii).any(1).mean())


def scores(real: np.ndarray, fake: np.ndarray) -> dict[str, float]:
    return {
        "fid": fid(real, fake),
        "kid": kid(real, fake),
        "precision": coverage(real, fake),
        "recall": coverage(fake, real),
    }
